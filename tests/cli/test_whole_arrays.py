"""The default pipeline on arrays of full size."""

import json

import numpy as np
import pandas as pd
import polars as pl
import pytest
from helpers import run

import methbridge as mb


@pytest.mark.slow
def test_one_command_names_the_four_faults_of_epic_v2_arrays(tmp_path):
    faults, out = ["failed", "conversion", "swap", "mixture"], tmp_path / "out"
    annotation = mb.datasets.write_arrays(tmp_path / "idats", n_pairs=5, layout="epicv2", faults=faults)
    options = ["--case=tumor", "--control=normal", "--method=moderated_t", "--folds=0"]
    result = run(
        "discover", tmp_path / "idats", *options, *(f"--annotation={path}" for path in annotation), "-o", out
    )
    assert result.exit_code == 0, result.output

    top = (out / "report.html").read_text().partition('id="suspects"')[2].partition("</table>")[0]
    rows = {row.split("<td>")[1].split()[0]: row for row in top.split("<tr>")[2:]}
    for name, problem in {
        "tumor5": "undetected",
        "normal4": "bisulfite conversion",
        "normal5": "mixture",
    }.items():
        assert problem in rows[name]
        assert "left out" in rows[name]
    for name, other in (("tumor2", "tumor3"), ("tumor3", "tumor2")):
        assert "sex differs" in rows[name]
        assert f"looks swapped with &#39;{other}&#39;" in rows[name]
        assert name in (out / "report.html").read_text().partition("samples looked swapped among")[2][:200]
    assert not {"normal1", "tumor1", "tumor4"} & set(rows)

    record, markers = (
        json.loads((out / "run.json").read_text()),
        pl.read_csv(out / "markers.csv", columns=["site", "selected", "flag"], infer_schema=False),
    )
    assert (record["samples"]["cases"], record["samples"]["controls"]) == (4, 3)
    assert markers["site"].str.contains("^c[gh].*_[TB][CO][12]").sum() == 936_166
    unreliable = markers.filter(pl.col("flag") != "sex chromosome")
    assert len(unreliable) > 40_000
    assert not unreliable["selected"].str.to_lowercase().eq("true").any()
    assert record["sites"]["selected"] > 5000


@pytest.mark.parametrize(
    ("platform", "names", "n_probes"),
    [("450k", ["hm450_manifest_hg19", "hm450_controls"], 485_577), ("msa", ["msa_manifest_hg38"], 281_798)],
)
@pytest.mark.slow
def test_the_real_layouts(shared, tmp_path, platform, names, n_probes):
    layout = [mb.io.read_annotation(shared / f"data/annotation/{name}.tsv.gz") for name in names]
    mb.datasets.write_arrays(tmp_path / "idats", n_pairs=4, layout=layout, faults=["failed", "conversion"])
    adata = mb.read(tmp_path / "idats", annotation=layout)
    assert (adata.uns["methbridge"]["platform"], adata.n_vars) == (platform, n_probes)
    markers = mb.tl.select(adata, method="moderated_t", case="tumor", control="normal")
    left_out = {reason: len(ids) for reason, ids in markers.attrs["methbridge"]["left_out"].items()}
    assert left_out == {"many undetected probes": 1, "poor bisulfite conversion": 1}
    locus = pd.Series(pd.factorize(adata.var["locus"])[0], adata.var_names)
    selected = markers[markers["selected"]]
    assert len(selected) > 1000
    assert np.mean(locus[selected.index] % 300 < 6) > 0.9
    assert set(selected["flag"].dropna()) <= {"sex chromosome"}
    assert ("island" in markers) == (platform == "450k")
