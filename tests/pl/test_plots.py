import anndata
import numpy as np
import pandas as pd
import pytest
from helpers import select
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.figure import Figure

import methbridge as mb
from methbridge._runtime.output import write_csv
from methbridge.pl.marker_charts import volcano_chart
from methbridge.pl.plotted_samples import plotted_samples
from methbridge.tl.result_tables import as_markers, as_predictions


def drawn(plot, *arguments, **options):
    return plot(*arguments, ax=Figure().subplots(), **options)


def points(ax):
    parts = [each.get_xydata() for each in ax.lines] + [each.get_offsets() for each in ax.collections]
    return np.concatenate(parts)


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def through_h5ad(markers, cohort, folder):
    cohort.varm["markers"] = markers.loc[cohort.var_names].rename_axis(None)
    cohort.write_h5ad(folder / "cohort.h5ad")
    return anndata.read_h5ad(folder / "cohort.h5ad").varm["markers"]


def as_file(markers, _, folder):
    write_csv(markers, folder / "markers.csv")
    return folder / "markers.csv"


TRIPS = {
    "file": as_file,
    "read_csv": lambda *given: pd.read_csv(as_file(*given)),
    "h5ad": through_h5ad,
    "shuffled": lambda markers, *_: markers.sample(frac=1, random_state=0),
    "outer join": lambda markers, *_: markers.join(
        pd.DataFrame({"note": 1}, ["elsewhere", *markers.index[[0, 0]]]), how="outer"
    ),
}


@pytest.mark.parametrize("trip", TRIPS.values(), ids=TRIPS)
def test_a_table_gives_the_same_plots_after_any_trip(cohort, tmp_path, trip):
    cohort.obs["group"] = cohort.obs.pop("condition").map({"case": "ill", "control": "well"})
    cohort.var_names = [f"-{name}" for name in cohort.var_names]
    markers = select(cohort, "moderated_t", condition="group", case="ill", control="well")
    after = trip(markers, cohort, tmp_path)
    for plot, data in ((mb.pl.volcano, ()), (mb.pl.manhattan, ()), (mb.pl.locus, (cohort,))):
        np.testing.assert_allclose(points(drawn(plot, *data, after)), points(drawn(plot, *data, markers)))
    assert plotted_samples(cohort, as_markers(after)).labels == ("well", "ill")
    assert mb.pl.inflation(after) == pytest.approx(mb.pl.inflation(markers))


def test_a_slice_is_plotted_with_its_neighbours_and_warns_of_its_inflation(cohort):
    markers = select(cohort, "moderated_t")
    few = markers.head(3).filter(regex="_value|contrast|variable")
    few.attrs = {}
    # Only the track of sites differs, since a slice cannot tell which of the neighbours are selected.
    shown = (points(drawn(mb.pl.locus, cohort, each)) for each in (few, markers))
    np.testing.assert_allclose(*(each[each[:, 1] >= 0] for each in shown))
    with pytest.warns(mb.MethbridgeWarning, match="lacks some of the tested sites"):
        mb.pl.inflation(few)
    assert legend(drawn(mb.pl.heatmap, cohort, few)) == ["control", "case"]


def test_a_site_that_the_cohort_lacks_is_never_drawn_from_another(cohort):
    markers = select(cohort, "moderated_t")
    other = cohort[:, cohort.var_names != markers.index[0]]
    assert drawn(mb.pl.locus, other, markers).get_title("left").startswith(markers.index[1])
    with pytest.raises(mb.InputError, match="has no site"):
        drawn(mb.pl.locus, other, markers, site=markers.index[0])
    with pytest.raises(mb.InputError, match="none of the table's sites"):
        drawn(mb.pl.locus, cohort, markers.reset_index(drop=True))


def test_a_trait_is_recognised_from_the_columns_and_survival_can_be_named(cohort, tmp_path):
    path = as_file(mb.tl.ewas(cohort, "~ age", test="age"), cohort, tmp_path)
    assert drawn(mb.pl.locus, cohort, path).get_xlabel() == "age"
    ax = drawn(mb.pl.locus, cohort, path, by=("age", "condition", "case"))
    assert ax.get_ylabel() == "Share without the event"


def test_plots_take_a_discovery_a_gene_and_a_region(cohort):
    result = mb.tl.discover(cohort, method="clusters", case="case", control="control", folds=2)
    markers, region = result.markers["clusters"], result.regions["clusters"].iloc[0]
    gene = markers["gene"].iloc[0]
    assert drawn(mb.pl.volcano, result).texts[0].get_text() == gene
    ax = drawn(mb.pl.panel_size, result, metric="auroc")
    assert ax.get_ylim()[1] == 1
    lowest = result.curves.xs((result.summary.index[0], "svm"))["auroc_low"].min()
    assert ax.collections[0].get_paths()[0].vertices[:, 1].min() == pytest.approx(lowest)
    assert drawn(mb.pl.held_out, result).get_xlim()[1] == 1
    title = drawn(mb.pl.locus, cohort, result, gene=gene.swapcase()).get_title("left")
    assert f": {(markers['gene'] == gene).sum()} sites" in title
    inside = markers["pos"].between(region["start"], region["end"]) & (markers["chrom"] == region["chrom"])
    for given_as in (region, region.name, tuple(region[["chrom", "start", "end"]])):
        assert f": {inside.sum()} sites" in drawn(mb.pl.locus, cohort, result, region=given_as).get_title(
            "left"
        )
    for wrong, message in (({"gene": "NONE"}, "No site"), ({"region": "chr1"}, "Give the region")):
        with pytest.raises(mb.InputError, match=message):
            drawn(mb.pl.locus, cohort, result, **wrong)


def test_pca_computes_what_it_needs_and_leaves_the_cohort_alone(cohort):
    fresh = points(drawn(mb.pl.pca, cohort))
    assert not cohort.obsm
    assert "qc_missing" not in cohort.obs
    mb.pp.qc(cohort)
    np.testing.assert_allclose(points(drawn(mb.pl.pca, cohort)), fresh, atol=1e-4)
    np.testing.assert_allclose(points(drawn(mb.pl.pca, cohort[:9])).mean(axis=0), 0, atol=1e-4)
    assert drawn(mb.pl.missingness, cohort).texts[0].get_text() == "None in any of the 40 samples"


def test_predictions_are_plotted_from_a_file(tmp_path):
    p = np.linspace(0.05, 0.95, 8)
    table = pd.DataFrame(
        {"prediction": (p > 0.5) * 1, "p_0": 1 - p, "p_1": p, "truth": [0, 0, 1, 0, 1, 0, 1, 1]}
    )
    table.assign(p_value=0.3).to_csv(path := tmp_path / "predictions.csv", index_label="sample")
    assert list(as_predictions(path)["truth"].cat.categories) == ["0", "1"]
    assert [each.get_text() for each in drawn(mb.pl.confusion, path).texts] == ["3", "1", "1", "3"]
    assert legend(drawn(mb.pl.roc, path)) == ["all 0.812"]


@given(st.integers(0, 1000))
def test_thinning_keeps_the_best_sites_and_a_point_near_every_other(seed):
    rng = np.random.default_rng(seed)
    table = as_markers(pd.DataFrame({"effect": rng.normal(size=3000), "p_value": rng.random(3000)}))
    layer = volcano_chart(table, cells=(20, 20)).layers[0]
    assert set(range(1000)) <= set(layer.rows)
    assert len(layer.rows) < 1500
    everything = np.column_stack([table["effect"], -np.log10(table["p_value"])])
    np.testing.assert_allclose(everything[layer.rows], np.column_stack([layer.x, layer.y]))
    some = everything[rng.choice(3000, 30)]
    gaps = np.abs(some[:, None] - everything[layer.rows]) / np.ptp(everything, axis=0)
    assert gaps.max(axis=2).min(axis=1).max() <= 1 / 20
