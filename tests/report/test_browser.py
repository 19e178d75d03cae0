import html
import shutil
from contextlib import contextmanager
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from anndata import AnnData
from conftest import unavailable
from helpers import select
from playwright.sync_api import expect, sync_playwright

import methbridge as mb

# Markup for the page, for a script element, for plotly.js and for matplotlib.
HOSTILE = '<a href="x">"\'</script><img src=x onerror=alert(1)>%{x}&lt;$x^'
NARROWEST_PLOT = """Math.min(...[...document.querySelectorAll(".chart")].map(
  (host) => host.querySelector(".nsewdrag").getBoundingClientRect().width))"""
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def opened():
    """Opens a report, and afterwards checks that it ran, fetched and injected nothing."""
    if not (path := shutil.which("chromium") or shutil.which("google-chrome")):
        unavailable("no Chromium on the PATH")

    @contextmanager
    def opened(report, width=1366):
        page, faults = browser.new_page(viewport={"width": width, "height": 768}, offline=True), []
        for event in ("pageerror", "dialog"):
            page.on(event, faults.append)
        page.on("console", lambda message: message.type == "error" and faults.append(message.text))
        page.on(
            "request",
            lambda sent: sent.url.startswith((report.as_uri(), "data:", "blob:")) or faults.append(sent),
        )
        page.goto(report.as_uri(), timeout=120_000)
        if page.locator("[data-chart]").count():
            expect(page.locator("body[data-ready]")).to_be_attached()
        yield page
        assert page.locator("a[href], a[*|href], img:not([src^='data:'])").count() == 0
        assert page.evaluate("[...document.images].every(each => each.naturalWidth > 0)")
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
        assert not faults
        page.close()

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path, args=["--disable-gpu", "--disable-quic"])
        yield opened
        browser.close()


@pytest.fixture
def hostile(cohort):
    obs, var = cohort.obs, cohort.var
    obs["condition"] = obs["condition"].map({"case": f"{HOSTILE} ill", "control": f"{HOSTILE} well"})
    obs["subject"], obs[f"{HOSTILE} age"] = HOSTILE + obs["subject"].astype(str), obs["age"]
    var["gene"] = [f"{HOSTILE.replace(';', '')}G{number // 5}" for number in range(cohort.n_vars)]
    var["chrom"] = np.where(np.arange(cohort.n_vars) < 200, "chr1", "<a href=y>")
    cohort.obs_names, cohort.var_names = HOSTILE + cohort.obs_names, cohort.var_names + HOSTILE
    return cohort, {"case": f"{HOSTILE} ill", "control": f"{HOSTILE} well", "covariates": f"{HOSTILE} age"}


def column(page, table, number):
    return page.locator(f"#{table} tbody td:nth-child({number})").all_text_contents()


def traces(page, selector):
    return page.locator(selector).evaluate("host => host.data.map(({text, y}) => [text, Array.from(y)])")


def saved(page, button):
    with page.expect_download() as download:
        button.click()
    return download.value


def click_point(page, chart, row):
    """With the mouse, where the plot has drawn that row of the marker table."""
    page.keyboard.press("Escape")
    host = page.locator(f"#{chart}")
    host.scroll_into_view_if_needed()
    place = """(host, row) => {
      const points = [...host.querySelectorAll(".scatterlayer .point")];
      const point = points.find((each) => each.__data__.data === row);
      const {x, y, width, height} = point.getBoundingClientRect();
      return [x + width / 2, y + height / 2];
    }"""
    page.mouse.click(*host.evaluate(place, row), delay=150)


def test_a_discovery_can_be_explored_and_hostile_text_stays_text(hostile, opened, tmp_path):
    cohort, contrast = hostile
    result = mb.tl.discover(cohort, method="clusters", folds=2, **contrast)
    markers, regions = result.markers["clusters"], result.regions["clusters"]
    markers["flag"], markers.attrs["methbridge"]["fit"]["cautions"] = HOSTILE, [f"caution {HOSTILE}"]
    sets = mb.tl.enrich(markers, gene_sets={HOSTILE: markers["gene"][:99]})
    report = mb.report.write_discovery(cohort, result, tmp_path, enrichment=sets, notes=[f"note {HOSTILE}"])
    with opened(report) as page:
        title, search = page.locator("#locus header b"), page.locator("#markers input[type=search]")
        assert HOSTILE in page.title()
        for part in ("#doubts", "#model", "#gene-sets", "#methods", "#regions"):
            assert HOSTILE[:30] in page.locator(part).inner_text()
        for part in ("#volcano", "#manhattan", "#heatmap", "#locus .chart"):
            assert "<a href" in page.locator(part).text_content()
        assert page.locator("#panel").evaluate("host => host.layout.yaxis.range[1]") == 1
        assert column(page, "markers", 2) == list(markers.index[:10])

        gene, site = markers["gene"].iloc[0], markers.index[149]
        on_chr1 = markers[markers["chrom"] == "chr1"]
        start, end = np.sort(on_chr1["pos"].to_numpy(int))[[3, 8]]
        for query, expected in {
            gene.upper(): markers.index[markers["gene"] == gene],
            f"chr1:{start:,}-{end}": on_chr1.index[on_chr1["pos"].between(start, end)],
            "nothing": [],
            site: [site],
        }.items():
            search.fill(query)
            assert column(page, "markers", 2) == list(expected)
        page.locator("#markers tbody tr").click()
        expect(title).to_contain_text(site)
        expect(title).to_be_in_viewport()
        names, drawn = traces(page, "#locus .chart")[-2]
        cases = cohort[cohort.obs["condition"] == contrast["case"], site]
        np.testing.assert_allclose(drawn, cases.X.ravel(), atol=0.002)
        assert [html.unescape(name).rpartition(":")[0] for name in names] == list(cases.obs_names)

        search.fill("")
        page.keyboard.press("Escape")
        page.locator("#markers select").select_option("-1")
        page.locator("#markers input[type=number]").first.fill("0.5")
        page.locator("#markers th button", has_text="Effect").click()
        passing = markers[(markers["effect"] < 0) & (markers["q_value"] <= 0.5)]
        assert column(page, "markers", 2) == list(passing.sort_values("effect").index[:10])

        table = pd.read_csv(
            saved(page, page.locator("#markers").get_by_text("Download CSV")).path(), index_col="site"
        )
        assert list(table.index) == list(passing.sort_values("effect").index)
        numbers = ["rank", "pos", "effect", "ci_low", "delta_beta", "p_value", "q_value"]
        np.testing.assert_allclose(table[numbers], passing.loc[table.index, numbers].astype(float), rtol=1e-3)
        page.evaluate("dispatchEvent(new Event('beforeprint'))")
        assert len(column(page, "markers", 2)) == len(passing) > 10
        page.evaluate("dispatchEvent(new Event('afterprint'))")
        page.locator("#volcano").hover()
        figure = saved(page, page.locator("#volcano [data-title='Save as SVG']"))
        assert figure.suggested_filename.startswith("Volcano_plot_of_")
        assert "Volcano plot of" in "".join(ElementTree.parse(figure.path()).getroot().itertext())

        page.locator("#regions tbody tr").first.click()
        expect(title).to_contain_text(f"{regions['start'].iloc[0]:,}–{regions['end'].iloc[0]:,}")
        direction = "higher" if regions["delta_beta"].iloc[0] > 0 else "lower"
        assert column(page, "regions", 6)[0] == f"{direction} in {contrast['case']}"
        # These two points have none on top of them.
        for chart, site in (
            ("volcano", markers["delta_beta"].idxmin()),
            ("manhattan", markers["p_value"].idxmin()),
        ):
            click_point(page, chart, markers.index.get_loc(site))
            expect(title).to_contain_text(site)


def test_a_search_says_what_it_did_not_find_also_on_a_phone(cohort, opened, tmp_path):
    cohort.var = cohort.var.drop(columns="gene")
    markers = select(cohort, "moderated_t")
    with opened(mb.report.write_discovery(cohort, markers, tmp_path), width=390) as page:
        search, remark = page.locator("#markers input[type=search]"), page.locator("#markers .remark")
        gaps = cohort.var["pos"].diff()
        site = markers.loc[gaps.index[gaps.between(2, 900)]].sort_values("rank").iloc[-1]
        search.fill(f"{site['chrom']}:{site['pos']}")
        assert column(page, "markers", 2)[0] == site.name
        expect(remark).to_contain_text("The exact match is first")
        search.fill(f"{site['chrom']}:{site['pos'] - 1}")
        expect(remark).to_contain_text(f"no site at {site['chrom']}:{site['pos'] - 1}. These are neighbours")
        search.fill("TP53")
        expect(remark).to_contain_text("This cohort has no genes")
        search.fill(markers.index[-1])
        page.locator("#markers").get_by_label("Selected").check()
        expect(remark).to_have_text("The filters hide 1 of the matches.")
        assert page.evaluate(NARROWEST_PLOT) > 140


def test_the_quality_page_names_the_sample_under_the_pointer(hostile, opened, tmp_path):
    cohort, _ = hostile
    cohort.X[7] **= 8
    mb.pp.qc(cohort)
    with opened(mb.report.write_qc(cohort, cohort, tmp_path)) as page:
        assert cohort.obs_names[7] in page.locator("#answer").inner_text()
        assert "stands apart" in page.locator("#suspects").inner_text()
        assert "Sample swaps and contamination, for lack of" in page.locator("#not-run").inner_text()
        point = page.locator("#pca .scatterlayer .point").first
        point.scroll_into_view_if_needed()
        point.hover(force=True)
        expect(page.locator("#pca .hovertext")).to_contain_text(HOSTILE)


def test_an_assays_table_keeps_its_lines_on_a_phone_and_downloads_as_numbers(opened, tmp_path):
    adata = mb.datasets.blood_cohort(40)
    adata.obs["condition"], adata.X[:, 1] = ["tumor", "normal"] * 20, [0.6, 0.03] * 20
    windows = mb.tl.assay_markers(adata, case="tumor", control="normal", n_windows=12)
    with opened(mb.report.write_assay(adata, windows, tmp_path), width=390) as page:
        assert page.locator("#windows tbody tr").first.bounding_box()["height"] < 60
        table = pd.read_csv(saved(page, page.locator("#windows").get_by_text("Download CSV")).path())
        np.testing.assert_allclose(table["Sensitivity"], windows["sensitivity"], atol=0.0051)
        assert table["Sensitivity (interval)"][0].startswith(f"{windows['sensitivity_low'].iloc[0]:.2f} to ")


def test_the_predictions_can_be_searched_and_sorted(hostile, opened, tmp_path):
    cohort, contrast = hostile
    model = mb.tl.train(cohort, method="moderated_t", top_k=3, classifier="logistic", **contrast)
    predictions = mb.tl.predict(cohort, model=model)
    with opened(mb.report.write_predictions(cohort, model, predictions, tmp_path / "new")) as page:
        assert f"threshold {model.calibration.threshold:.3f}" in page.locator("#predictions").inner_text()
        page.locator("#predictions th button", has_text="Probability").click()
        shown = list(map(float, column(page, "predictions", 3)))
        assert shown == sorted(predictions[f"p_{contrast['case']}"].round(3))[:25]
        page.locator("#predictions input").fill(cohort.obs_names[31])
        assert column(page, "predictions", 1) == [cohort.obs_names[31]]


@pytest.mark.slow
def test_the_comparison(hostile, opened, tmp_path):
    cohort, contrast = hostile
    result = mb.tl.compare(cohort, methods=["clusters", "cdreg", "ttest"], repeats=1, folds=2, **contrast)
    result.planted = pd.DataFrame(
        {"method": [HOSTILE], "carriers": HOSTILE, "found": 0.5, "false_share": 0.1}
    )
    with opened(mb.report.write_comparison(cohort, result, tmp_path)) as page:
        assert "cannot adjust for covariates" in page.locator("#summary tr").last.inner_text()
        for words in (
            f"adjusted for {HOSTILE} age",
            "Nadeau and Bengio 2003",
            f"methbridge {mb.__version__}",
        ):
            assert words in page.locator("#methods").inner_text()
        assert column(page, "planted", 1) == [HOSTILE]
        assert page.locator("figure").count() == 10
        page.set_viewport_size({"width": 500, "height": 800})
        page.wait_for_function("() => document.documentElement.scrollWidth <= innerWidth")


@pytest.mark.slow
def test_the_pages_of_training_and_quality(hostile, opened, tmp_path):
    cohort, contrast = hostile
    cohort.X[0, :300] = np.nan
    model = mb.tl.train(cohort, method="moderated_t", top_k=3, classifier="logistic", **contrast)
    mb.pp.qc(cohort)
    for report in (
        mb.report.write_training(cohort, model, tmp_path / "model"),
        mb.report.write_qc(cohort, mb.pp.filter_samples(cohort, copy=True), tmp_path / "quality"),
    ):
        with opened(report) as page:
            assert HOSTILE in page.locator("#suspects").inner_text()


@pytest.mark.slow
def test_a_traits_line_is_that_of_least_squares(hostile, opened, tmp_path):
    (cohort, _), name = hostile, f"{HOSTILE} age"
    markers = mb.tl.ewas(cohort, f"~ `{name}`")
    with opened(mb.report.write_association(cohort, markers, tmp_path)) as page:
        age, betas = cohort.obs[name].to_numpy(), cohort[:, markers.index[0]].X.ravel()
        expected = np.polyval(np.polyfit(age, betas, 1), [age.min(), age.max()])
        np.testing.assert_allclose(traces(page, "#locus .chart")[1][1], expected, atol=0.002)
        assert name in page.locator("#locus .chart").text_content()


@pytest.mark.slow
def test_a_whole_array_fits_in_10_mb_and_every_gene_can_be_found(opened, tmp_path):
    rng, sites = np.random.default_rng(0), np.arange(930_000)
    var = pd.DataFrame({"chrom": pd.Categorical(sites // 43_000 + 1), "pos": sites % 43_000 * 700 + 1})
    var["gene"] = pd.Categorical.from_codes(sites // 31, [f"GENE{number}" for number in range(30_000)])
    var.index = [f"cg{number:08}_TC21" for number in rng.permutation(3 * 10**7)[: len(sites)]]
    obs = pd.DataFrame({"condition": ["case", "control"] * 50}, [f"s{number}" for number in range(100)])
    cohort = AnnData(rng.random((100, len(sites)), np.float32), obs=obs, var=var)
    markers = select(cohort, "ttest", clean=False, join_replicates=False)
    regions = (
        var.iloc[::150].assign(start=var["pos"], end=var["pos"] + 21_000, delta_beta=0.1).drop(columns="pos")
    )
    report = mb.report.write_discovery(cohort, markers, tmp_path, regions=regions)
    assert report.stat().st_size < 10**7
    with opened(report) as page:
        worst = markers.drop_duplicates("gene").iloc[-1]
        page.locator("#markers input[type=search]").fill(worst["gene"])
        assert column(page, "markers", 2) == [worst.name]
        expect(page.locator("#markers .remark")).to_contain_text("markers.csv may have more that match")
        page.locator("#markers tbody tr").click()
        expect(page.locator("#locus")).to_contain_text("mb.pl.locus")
        page.locator("#markers input[type=search]").fill(markers.index[-1])
        expect(page.locator("#markers .remark")).to_contain_text("is on this page, which holds only some")
