"""A whole genome's result: all sites in Parquet, and the selected ones as text."""

import numpy as np
import pandas as pd
import pytest
from count_studies import planted, simulated
from helpers import CONTRAST
from hypothesis import given
from hypothesis import strategies as st

import methbridge as mb
from methbridge._runtime.output import write_parquet
from methbridge.cohort import site_ids
from methbridge.report import _genome
from methbridge.study import study
from methbridge.tl.result_tables import as_markers


@pytest.mark.filterwarnings("ignore::methbridge.MethbridgeWarning")
def test_a_genome_gives_the_sites_and_regions_of_a_small_cohort(shared, tmp_path, monkeypatch):
    adata = planted(simulated(3, (10, 10), shared / "data", 0, 10_000), 0)
    expected = mb.tl.select(adata, **CONTRAST)
    for module in (site_ids, study):
        monkeypatch.setattr(module, "GENOME_WIDE", 9999)
    for name in ("_BEST", "_OTHERS"):
        monkeypatch.setattr(_genome, name, 1000)
    result = mb.tl.discover(adata, **CONTRAST)
    mb.report.write_discovery(adata, result, tmp_path / "out")

    every, listed = (as_markers(tmp_path / f"out/markers.{kind}") for kind in ("parquet", "csv"))
    assert list(listed.index) == list(every.index[every["selected"]])
    # The prior comes from other sites.
    assert len(set(listed.index) ^ set(expected.index[expected["selected"]])) < 0.02 * len(listed)
    np.testing.assert_allclose(every["p_value"][expected.index], expected["p_value"], rtol=0.1, atol=1e-4)
    assert set(every["contrast"]) == {"case vs control"}
    n_regions = len(result.regions["clusters"])
    assert len((tmp_path / "out/regions.bed").read_text().splitlines()) == 1 + n_regions > 10
    assert "markers.parquet" in (tmp_path / "out/report.html").read_text()


@given(st.lists(st.floats(1e-300, 1) | st.just(np.nan), min_size=1))
def test_parquet_keeps_seven_digits_of_the_smallest_p_values(tmp_path, p_values):
    write_parquet(pd.DataFrame({"p_value": p_values}), tmp_path / "table.parquet")
    np.testing.assert_allclose(pd.read_parquet(tmp_path / "table.parquet")["p_value"], p_values, rtol=1e-7)
