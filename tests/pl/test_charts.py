import inspect

import numpy as np
import pandas as pd
import pytest
from anndata import AnnData
from helpers import select
from hypothesis import given
from hypothesis import strategies as st
from matplotlib import pyplot as plt
from scipy import stats
from scipy.cluster import hierarchy

import methbridge as mb
from methbridge.pl._labels import placed_labels
from methbridge.pl._trait import survival_chart
from methbridge.pl.chart import Axis


def of_kind(chart, kind):
    return [layer for layer in chart.layers if layer.kind == kind]


def labelled(chart, start):
    return next(layer for layer in chart.layers if (layer.label or "").startswith(start))


def sequenced(n_sites, step):
    rng, pos = np.random.default_rng(0), 1000 + step * np.arange(n_sites)
    obs = pd.DataFrame({"condition": ["control"] * 4 + ["case"] * 4}, [f"s{number}" for number in range(8)])
    var = pd.DataFrame({"chrom": "chr1", "pos": pos}, [f"chr1:{each}" for each in pos])
    depth = np.repeat([[10], [30]], 4, axis=0) * np.ones(n_sites, int)
    betas = rng.binomial(depth, np.repeat([[0.2], [0.7]], 4, axis=0)) / depth
    table = var.assign(p_value=rng.random(n_sites), contrast="case vs control")
    return AnnData(betas.astype(np.float32), obs, var, layers={"coverage": depth}), table


def test_a_plot_keeps_its_axes_parameter_and_names_its_file(cohort):
    assert list(inspect.signature(mb.pl.volcano).parameters) == ["markers", "contrast", "n_labels", "ax"]
    ax = mb.pl.volcano(select(cohort, "moderated_t"))
    assert ax.get_title("left") == "Volcano plot of case vs control"
    assert ax.figure.canvas.get_default_filename() == "Volcano_plot_of_case_vs_control.png"
    plt.close(ax.figure)


def test_a_locus_has_every_site_at_its_position_and_every_sample_by_name(cohort):
    gene = cohort.var["gene"].iloc[0]
    inside = cohort[:, cohort.var["gene"] == gene]
    cohort.var["island"] = np.where(np.isin(np.arange(cohort.n_vars), [2, 3, 4]), "Island", "N_Shore")
    cohort.obs["Sample_Name"] = "lab " + cohort.obs_names
    chart, pos = (
        mb.pl.locus.chart(cohort, select(cohort, "moderated_t"), gene=gene),
        inside.var["pos"].to_numpy(),
    )
    cases, is_case = of_kind(chart, "points")[1], (cohort.obs["condition"] == "case").to_numpy()
    np.testing.assert_array_equal(cases.y, inside.X[is_case])
    np.testing.assert_allclose(cases.x, pos, atol=0.004 * np.ptp(pos))
    assert list(cases.names) == list(cohort.obs["Sample_Name"][is_case])
    islands = of_kind(chart, "boxes")[0]
    np.testing.assert_allclose([*islands.x, *islands.x_high], pos[[2, 4]], atol=0.004 * np.ptp(pos))
    assert [text for _, text in chart.y.ticks[-3:]] == ["Sites", "Islands", "Genes"]
    assert [label.text for label in chart.labels] == [gene]
    assert (
        f"5 of its {len(pos)} sites"
        in mb.pl.locus.chart(cohort, select(cohort, "ttest"), gene=gene, max_sites=5).title
    )


def test_a_block_of_megabases_is_binned_and_says_so():
    adata, table = sequenced(30_000, 100)
    chart = mb.pl.locus.chart(adata, table, region="chr1:1-4000000")
    assert "30,000 sites, averaged in 6,250 bins" in chart.title
    np.testing.assert_allclose(
        of_kind(chart, "points")[1].y.mean(axis=1), adata.X[4:].mean(axis=1), atol=1e-3
    )
    np.testing.assert_allclose(labelled(chart, "case").y, 0.7, atol=0.02)
    np.testing.assert_allclose(labelled(chart, "control").y, 0.2, atol=0.02)
    assert chart.y.ticks[-1][1] == "Depth\n0–30"


def test_a_single_read_hardly_moves_a_groups_line():
    adata, table = sequenced(20, 5)
    adata.X[4:, :10], adata.layers["coverage"][4:, :10] = 0, 1
    assert labelled(mb.pl.locus.chart(adata, table), "case").y[9] > 0.6


def test_an_island_does_not_reach_across_a_long_gap():
    adata, table = sequenced(4, 100)
    adata.var["island"], adata.var["pos"] = "Island", [1000, 1100, 4000, 4100]
    islands = of_kind(mb.pl.locus.chart(adata, table.assign(pos=adata.var["pos"])), "boxes")[0]
    np.testing.assert_allclose([islands.x, islands.x_high], [[1000, 4000], [1100, 4100]], atol=20)


def test_a_traits_effect_has_its_unit_and_its_quarters_their_ranges(cohort):
    markers = mb.tl.ewas(cohort, "~ age", subject=None)
    assert mb.pl.volcano.chart(markers).x.title == "Δβ (per unit of age)"
    assert mb.pl.locus.chart(cohort, markers).title.endswith("(per unit of age)")
    cohort.obs["dose"] = [*range(1, 37), *[np.nan] * 4]
    labels = [layer.label for layer in mb.pl.pca.chart(cohort, color="dose").layers]
    assert labels == ["1 to 9", "10 to 18", "19 to 27", "28 to 36", "other"]


def test_a_region_is_shaded_between_its_flanks_and_a_lone_site_has_no_genomic_axis():
    adata, table = sequenced(100, 100)
    chart = mb.pl.locus.chart(adata, table, region="chr1:3000-5000")
    assert "21 sites and 10 beside it" in chart.title
    shade = labelled(chart, "region")
    np.testing.assert_allclose([*shade.x, *shade.x_high], [3000, 5000], atol=50)
    lone = mb.pl.locus.chart(*sequenced(9, 50_000))
    assert lone.beside is None
    assert [text for _, text in lone.x.ticks] == ["control (4)", "case (4)"]


@given(st.integers(0, 1000))
def test_survival_curves_are_kaplan_meiers(seed):
    rng = np.random.default_rng(seed)
    outcome, betas = (
        pd.DataFrame({"time": rng.integers(1, 9, 30), "event": rng.integers(0, 2, 30)}),
        rng.random(30),
    )
    line, third = (
        survival_chart(betas, outcome, np.arange(30)).layers[0],
        outcome.iloc[np.argsort(betas)[:10]],
    )
    curve = stats.ecdf(stats.CensoredData.right_censored(third["time"], third["event"] == 0)).sf
    shares = pd.Series(line.y).groupby(line.x).last()
    np.testing.assert_allclose(shares, curve.evaluate(shares.index), atol=1e-6)


@given(st.integers(0, 1000))
def test_labels_point_at_their_own_points_and_never_overlap(seed):
    x, y = np.random.default_rng(seed).beta(0.5, 0.5, (2, 30))
    axis, names = Axis("", (-0.05, 1.05)), [f"GENE{number}" for number in range(30)]
    labels, places = placed_labels(x, y, names, axis, axis, most=12, size=(330, 220)), []
    assert len(labels) >= 8
    for label in labels:
        assert (label.x, label.y) == (x[at := names.index(label.text)], y[at])
        start = (np.array(label[:2]) + 0.05) / 1.1 * (330, 220) + label.offset
        places.append(
            (start[0] - 5 * len(label.text) * (label.side == "left"), 5 * len(label.text), start[1])
        )
    for at, (left, width, up) in enumerate(places):
        assert not any(abs(up - y) < 10 and left < x + w and x < left + width for x, w, y in places[:at])


def test_the_manhattan_plot_has_its_thresholds_unless_the_table_was_cut(cohort):
    markers = select(cohort, "moderated_t")
    chart = mb.pl.manhattan.chart(markers)
    assert 10 ** -labelled(chart, "Bonferroni").y[0] == pytest.approx(0.05 / len(markers))
    assert 10 ** -labelled(chart, "q =").y[0] == pytest.approx(markers["p_value"][markers["selected"]].max())
    assert len(of_kind(mb.pl.manhattan.chart(markers.head(50)), "rule")) == 1


def test_a_contrasts_volcano_calls_no_selected_site_not_selected(cohort):
    cohort.obs["stage"] = np.where(cohort.obs["condition"] == "case", "c", np.resize([*"aabb"], 40))
    markers = mb.tl.ewas(cohort, "~ stage", subject=None)
    chart = mb.pl.volcano.chart(markers, contrast="b vs a")
    assert markers["selected"].iloc[labelled(chart, "selected, q >").rows].sum() > 10
    assert not markers["selected"].iloc[labelled(chart, "not selected").rows].any()


def test_a_heatmap_without_markers_has_scaled_rows_and_a_bar_for_each_column(cohort):
    chart = mb.pl.heatmap.chart(cohort, top=30, annotate=["age", "batch"], z_score=True)
    ticks, cells = [text for _, text in chart.y.ticks], chart.layers[0]
    assert ticks[:3] == ["condition", "age", "batch"]
    betas = cohort.to_df().loc[cells.names, [text.split()[0] for text in ticks[3:]]]
    assert set(betas) == set(cohort.to_df().var().nlargest(30).index)
    np.testing.assert_allclose(cells.y.T, stats.zscore(betas).clip(-2.5, 2.5), atol=1e-4)
    order = hierarchy.leaves_list(hierarchy.linkage(stats.zscore(betas.loc[cohort.obs_names]), "ward"))
    assert list(cells.names) == list(cohort.obs_names[order])
    bar = labelled(chart, "batch: 1")
    assert set(cells.names[(bar.x + 0.5).astype(int)]) == set(cohort.obs_names[cohort.obs["batch"] == 1])


def test_the_pca_leaves_failed_samples_out_and_names_those_that_stand_apart(cohort):
    assert not mb.pl.pca.chart(cohort).labels
    assert not mb.pl.densities.chart(cohort).labels
    cohort.X[3], cohort.X[7] = np.nan, cohort.X[7] ** 8
    cohort.X[3, :150] = 1
    mb.pp.qc(cohort)
    chart = mb.pl.pca.chart(cohort)
    assert chart.title == "Principal components by condition, without 1 failed sample"
    assert {name for layer in chart.layers for name in layer.names} == set(cohort.obs_names.delete(3))
    assert [label.text for label in chart.labels] == [cohort.obs_names[7]]
    assert [label.text for label in mb.pl.densities.chart(cohort).labels] == list(cohort.obs_names[[3, 7]])
