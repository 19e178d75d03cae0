import numpy as np
import pandas as pd
import pytest
from helpers import frame, rscript, select
from hypothesis import given
from hypothesis import strategies as st

import methbridge as mb


def bed(chrom, pos, code, strand, depth, percent):
    return [chrom, pos - 1, pos, code, depth, strand, pos - 1, pos, "0,0,0", depth, percent]


# Each writes the rows of one cytosine, which lies at `p` counted from 1.
WRITERS = {
    "bismark.cov": lambda c, p, s, m, u: [[c, p, p, 100 * m / (m + u), m, u]],
    "CpG_report.txt": lambda c, p, s, m, u: [
        [c, p, s, m, u, "CG", "CGA"],
        [c, p + 5000, s, 9, 0, "CHH", "CAA"],
    ],
    "bedGraph": lambda c, p, s, m, u: [[c, p - 1, p, 100 * m // (m + u), m, u]],
    "bed": lambda c, p, s, m, u: [bed(c, p, ".", s, m + u, round(100 * m / (m + u)))],
    "bedmethyl": lambda c, p, s, m, u: [
        [*bed(c, p, code, s, m + u, "1.00"), f"{n} {u} 0 0 0 0 0"] for code, n in (("h", 0), ("m", m))
    ],
    "allc.tsv": lambda c, p, s, m, u: [[c, p, s, "CGA", m, m + u, 1], [c, p + 5000, s, "CAG", 9, 9, 1]],
    "CGmap": lambda c, p, s, m, u: [[c, "CG"[s == "-"], p, "CG", "CG", f"{m / (m + u):.2f}", m, m + u]],
    "biscuit.bed": lambda c, p, s, m, u: [[c, p - 1, p, f"{m / (m + u):.3f}", m + u]],
    "pacbio.bed": lambda c, p, s, m, u: [[c, p - 1, p, "50.1", "Total", m + u, m, u, "50.0"]],
    "myCpG.txt": lambda c, p, s, m, u: [
        [f"{c}.{p}", c, p, "FR"[s == "-"], m + u, f"{100 * m / (m + u):.2f}", f"{100 * u / (m + u):.2f}"]
    ],
}
HEADERS = {
    "bedGraph": 'track type="bedGraph"\n',
    "myCpG.txt": "chrBase\tchr\tbase\tstrand\tcoverage\tfreqC\tfreqT\n",
}
CYTOSINES = st.dictionaries(
    st.tuples(st.sampled_from(["chr2", "chr10", "chrX"]), st.integers(1, 20), st.sampled_from("+-")),
    st.tuples(st.integers(0, 30), st.integers(1, 30)),
    min_size=1,
)


def write(path, kind, cytosines):
    rows = [
        row
        for (chrom, cpg, strand), counts in cytosines.items()
        for row in WRITERS[kind](chrom, 10 * cpg + (strand == "-"), strand, *counts)
    ]
    path.write_text(HEADERS.get(kind, "") + "".join("\t".join(map(str, row)) + "\n" for row in rows))
    return path


@given(CYTOSINES, st.booleans())
def test_every_format_gives_the_same_sites_and_values(tmp_path, cytosines, merge):
    paths = [write(tmp_path / f"s{n}.{kind}", kind, cytosines) for n, kind in enumerate(WRITERS)]
    adata = mb.read(paths, merge_strands=merge)
    ids = [f"{chrom}:{10 * cpg + (strand == '-' and not merge)}" for chrom, cpg, strand in cytosines]
    expected = pd.DataFrame(cytosines.values(), ids).groupby(level=0).sum().loc[adata.var_names]
    assert adata.shape == (len(WRITERS), len(set(ids)))
    np.testing.assert_array_equal(adata.layers["coverage"], np.tile(expected.sum(axis=1), (len(paths), 1)))
    np.testing.assert_allclose(
        adata.X, np.tile(expected[0] / expected.sum(axis=1), (len(paths), 1)), rtol=1e-6
    )


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "a.cov").write_text("1\t10\t10\t50\t5\t5\n1\t20\t20\t100\t2\t0\n")
    (tmp_path / "b_bismark_bt2_pe.deduplicated.bismark.cov").write_text(
        "chr1\t10\t10\t25\t2\t6\r\n\r\nchr2\t5\t5\t0\t0\t9\r\n"
    )
    (tmp_path / "a.M-bias.txt").write_text("CpG context\n")
    (tmp_path / "samples.csv").write_text("sample,condition\nb,y\na,x\n")
    return tmp_path


def test_samples_merge_with_a_depth_threshold(folder):
    adata = mb.read(folder, samples=folder / "samples.csv", min_depth=5)
    assert list(adata.var_names) == ["chr1:10", "chr2:5"]
    assert adata.obs["condition"].to_dict() == {"a": "x", "b": "y"}
    np.testing.assert_array_equal(adata.X, [[0.5, np.nan], [0.25, 0]])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "c.cov is empty"),
        ("1\t10\t10\t50\t5\t5\n1\t20\t20\t10", "c.cov is truncated.*1:20"),
        ("1\t10\t10\t50\t5\t5\n1\t20\t20\t-50\t-1\t3\n", "impossible"),
        ("a note\n", "c.cov is not in the format"),
    ],
)
def test_a_broken_file_is_never_passed_over(folder, text, cause):
    (folder / "c.cov").write_text(text)
    with pytest.raises(mb.InputError, match=cause):
        mb.read(folder)


@pytest.mark.parametrize("values", [("80", "5"), ("0.8", "0.05")])
def test_a_plain_bedgraph_has_no_coverage(tmp_path, values):
    (path := tmp_path / "a.bedGraph").write_text("chr1\t9\t10\t{}\nchr1\t19\t20\t{}\n".format(*values))
    adata = mb.read(path)
    assert adata.to_df().iloc[0].to_dict() == pytest.approx({"chr1:10": 0.8, "chr1:20": 0.05})
    assert not adata.layers
    with pytest.raises(mb.InputError, match="min_depth needs read counts"):
        mb.read(path, min_depth=5)


def test_counts_that_may_be_totals_are_refused_and_dss_is_read(tmp_path):
    rows = "".join(f"chr1\t{1000 + n}\t{10 + n}\t{n}\n" for n in range(60))
    (path := tmp_path / "a.txt").write_text(rows)
    with pytest.raises(mb.InputError, match="may be the total"):
        mb.read(path)
    path.write_text("chr\tpos\tN\tX\n" + rows)
    assert mb.read(path).X[0, 10] == 0.5


def test_real_files(shared):
    formats = shared / "data/formats"
    kit = mb.read(formats / "methylkit")
    assert kit.to_df().loc["test1", "chr21:9764538"] == 0.25
    methrix = mb.read(sorted(formats.glob("bedgraph/methrix*")))
    np.testing.assert_allclose(methrix.to_df()["chr21:27866423"], [2 / 13, 2 / 7, 5 / 9, 3 / 10], rtol=1e-6)
    assert mb.read(formats / "bedgraph/methyldackel_toy.bedGraph").var_names[0] == "chrCG:1"


@pytest.mark.slow
def test_bismark_files_give_what_bsseq_reads(needs, shared):
    needs("bsseq")
    for path in (shared / "data/formats/bismark").glob("test_data*"):
        # Without its report the coverage file has no strands, so neither side can merge them.
        expected = rscript(f"""suppressMessages(library(bsseq))
            b <- read.bismark("{path}", rmZeroCov = TRUE, BPPARAM = BiocParallel::SerialParam(),
                              strandCollapse = {str("Report" in path.name).upper()})
            ids <- paste0(seqnames(b), ":", start(b))
            result <- data.frame(beta = getMeth(b, type = "raw")[, 1], row.names = ids)""")
        pd.testing.assert_series_equal(
            frame(mb.read(path)).iloc[:, 0].sort_index(),
            expected["beta"].sort_index(),
            check_names=False,
            check_dtype=False,
        )


def test_limma_weighs_the_reads_much_as_the_model_of_counts_does(r, shared):
    folder = shared / "data/cohorts/rrbs_counts_lts_sts"
    adata = mb.read(
        folder / "betas.tsv.gz", samples=folder / "samples.csv", coverage=folder / "coverage.tsv.gz"
    )[:, :1500].copy()
    ours, limma = (
        select(adata, method, case="LTS", control="STS")["t"] for method in ("moderated_t", "r.limma")
    )
    assert ours.corr(limma) > 0.95


def test_weights_find_more_where_depth_varies(cohort):
    rng = np.random.default_rng(0)
    depth = rng.choice([2, 60], cohort.shape)
    cohort.X = rng.binomial(depth, cohort.X) / depth
    plain = select(cohort, "moderated_t")
    cohort.layers["coverage"] = depth
    weighted, real = select(cohort, "moderated_t"), cohort.var_names[cohort.var["truth"]]
    assert weighted["rank"][real].mean() < plain["rank"][real].mean()
    assert (weighted["p_value"][cohort.var_names[cohort.var["kind"] == "null"]] < 0.05).mean() < 0.08


GENES = {
    "genes.gtf": "#!genome-build GRCh38\n"
    '1\tx\tgene\t2000\t5000\t.\t+\t.\tgene_id "E1"; gene_name "PLUS";\n'
    '1\tx\texon\t2000\t2100\t.\t+\t.\tgene_id "E1"; gene_name "PLUS";\n'
    '1\tx\tgene\t4000\t8000\t.\t-\t.\tgene_id "E2"; gene_name "MINUS";\n',
    "exons.hg38.gtf": "".join(
        f'chr1\tx\texon\t{start}\t{start + 100}\t.\t{strand}\t.\tgene_id "{name}";\n'
        for name, strand, start in (
            ("PLUS", "+", 2000),
            ("PLUS", "+", 4900),
            ("MINUS", "-", 4000),
            ("MINUS", "-", 7900),
        )
    ),
    "hg38.gff3": "chr1\tx\tgene\t2000\t5000\t.\t+\t.\tID=1;Name=PLUS\n"
    "chr1\tx\tgene\t4000\t8000\t.\t-\t.\tID=2;Name=MINUS\n",
    "hg38.bed": "chr1\t1999\t5000\tPLUS\t0\t+\nchr1\t3999\t8000\tMINUS\t0\t-\n",
}


@pytest.mark.parametrize("name", GENES)
def test_genes_and_promoters_follow_the_strand(tmp_path, name):
    positions = [499, 500, 2500, 2501, 4500, 7499, 7500, 9500, 9501]
    (tmp_path / name).write_text(GENES[name])
    (path := tmp_path / "a.cov").write_text(
        "".join(f"chr1\t{p}\t{p}\t{10 * n}\t{n}\t{10 - n}\n" for n, p in enumerate(positions))
    )
    adata = mb.read(path, genes=tmp_path / name)
    names = adata.var[["gene", "promoter"]].astype(object).fillna("-")
    assert " ".join(names["gene"]) == "- PLUS PLUS PLUS MINUS;PLUS MINUS MINUS MINUS -"
    assert " ".join(names["promoter"]) == "- PLUS PLUS - - - MINUS MINUS -"
    assert mb.pp.promoters(adata).to_df().iloc[0].to_dict() == pytest.approx({"MINUS": 0.65, "PLUS": 0.15})
    with pytest.raises(mb.InputError, match="hg19 by the cohort; hg38 by"):
        mb.read(path, genes=tmp_path / name, genome="GRCh37")


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.replace("\t", ","),
        lambda text: text.replace("\t", ";").replace(".", ","),
        lambda text: text.replace("\t", " \t").replace("\n", "\t\n"),
        lambda text: f"```\n{text}```\n",
        lambda text: text + "Total\t30\t30\t112.5\t3\t7\n",
        lambda text: "My calls\n\n" + text.replace("chr1", '"chr1"'),
    ],
)
def test_calls_that_a_spreadsheet_has_saved(tmp_path, save):
    (tmp_path / "a.cov").write_text(save("chr1\t10\t10\t12.5\t1\t7\nchr1\t20\t20\t100\t2\t0\n"))
    assert mb.read(tmp_path / "a.cov").to_df().loc["a"].to_dict() == {"chr1:10": 0.125, "chr1:20": 1}


def test_six_columns_are_checked_against_each_other_and_merged_cpgs_count_from_one(tmp_path):
    (path := tmp_path / "a.merged_CpG_evidence.cov").write_text("chr1\t100\t101\t80\t8\t2\n")
    assert list(mb.read(path).var_names) == ["chr1:100"]
    path.write_text("chr1\t100\t101\t100\t10\t10\n")
    with pytest.raises(mb.InputError, match="does not follow from the last two columns"):
        mb.read(path)


def test_an_uncovered_row_still_tells_its_strand(tmp_path):
    (tmp_path / "a.CpG_report.txt").write_text("chr1\t100\t+\t1\t1\tCG\tCGA\nchr1\t101\t-\t0\t0\tCG\tCGA\n")
    (tmp_path / "b.cov").write_text("chr1\t100\t100\t100\t2\t0\nchr1\t101\t101\t0\t0\t8\n")
    np.testing.assert_allclose(mb.read(tmp_path).X, [[0.5], [0.2]])


def test_a_context_counts_in_any_letter_case_and_an_unknown_one_is_not_passed_over(tmp_path):
    path, rows = tmp_path / "s.CpG_report.txt", "chr1\t10\t+\t2\t2\t{}\tCGA\nchr1\t11\t-\t1\t3\tCG\tCGA\n"
    path.write_text(rows.format("cg"))
    assert mb.read(path).X.tolist() == [[0.375]]
    path.write_text(rows.format("CG."))
    with pytest.raises(mb.InputError, match="context 'CG.'"):
        mb.read(path)


def read_text(folder, text, **options):
    (folder / "a.txt").write_text(text.replace(" ", "\t"))
    return mb.read(folder / "a.txt", **options)


@pytest.mark.parametrize(
    "text",
    [
        "chr1 9 10 0.25\nchr1 19 20 NA\nchr1 29 30 1\n",
        "chr1 9 10 25 1 3\nchr1 19 20 nan 0 0\nchr1 24 25 . . .\nchr1 29 30 100 4 0\n",
        "chr1 9 10 0.250 4\nchr1 19 20 . 0\nchr1 29 30 1.000 4\n",
        "chr1 9 11 0.250 4 C:0.250:4,G:.:0\nchr1 29 31 1.000 4 C:1.000:1,G:1.000:3\n",
        "chr1 9 11 25 1 3 C:0.250:4,G:.:0\nchr1 29 31 100 4 0 C:1.000:1,G:1.000:3\n",
        "chr1 9 10 C CG CG AACGT 25 1 3\nchr1 30 31 G CG CG TTCGA 100 4 0\nchr1 40 41 C CHH CA AACAA 0 0 4\n",
        "chr1 10 + ACGT 1 4 1\nchr1 20 + GCGT 4 4 1\nchr1 25 + CCAG 0 4 1\nchr1 31 - CCGA 4 4 1\n",
        "chr1 9 10 m 250 . 25.0 Total 4 1 3 0 0 0.8 0.1\nchr1 29 30 m 1000 . 100.0 Total 4 4 0 0 0 0.9 0\n",
        "X note N pos chr\n1 a 4 10 chr1\n4 b 4 30 chr1\n",
        "chr pos N X\nchr1 10 4 1\nchr1 20 NA NA\nchr1 3e+01 4 4\n",
        "chr1 9 10 . 4 + 9 10 0 4 0.25\nchr1 29 30 . 4 + 29 30 0 4 1\n",
        "chr1 9 10 5mC 4 + 9 10 0 4 25\nchr1 9 10 5hmC 4 + 9 10 0 4 50\nchr1 29 30 5mC 4 + 29 30 0 4 100\n",
        "chr1 9 10 5mC 4 + 9 10 0 9 25 2 1 5 0 1\nchr1 29 30 5mC 4 + 29 30 0 4 100 0 4 0 0 0\n",
        "chr1 9 10 30.1 Total 4 1 3 25\nchr1 9 10 50 hap1 2 1 1 50\nchr1 29 30 97.2 Total 4 4 0 100\n",
    ],
)
def test_other_codes_and_rows_without_a_call_leave_the_betas_alone(tmp_path, text):
    assert read_text(tmp_path, text).to_df().iloc[0].to_dict() == {"chr1:10": 0.25, "chr1:30": 1}


def test_modbam2beds_depth_is_that_of_the_reads_with_a_call(tmp_path):
    adata = read_text(
        tmp_path, "chr1 9 10 5mC 428 + 9 10 0,0,0 7 33.33\nchr1 19 20 5mC 0 + 19 20 0,0,0 2 nan\n"
    )
    assert (adata.layers["coverage"].tolist(), adata.X[0, 0]) == ([[3]], pytest.approx(1 / 3))


def test_the_files_that_long_read_tools_write_for_a_sample_are_one_sample(tmp_path):
    files = {
        "a.cpg.bed": "chr1 9 10 5mC 1000 + 9 10 0,0,0 4 25.00\n",
        "a.cpg.acc.bed": "chr1 9 11 5mC 1000 . 9 11 0,0,0 4 25.00\n",
        "b.combined.denovo.bed": "chr1 9 10 48.2 Total 4 2 2 50.0\n",
        "b.hap1.denovo.bed": "chr1 9 10 95.0 hap1 2 2 0 100.0\n",
        "b.log": "done\n",
    }
    for name, text in files.items():
        (tmp_path / name).write_text(text.replace(" ", "\t"))
    assert mb.read(tmp_path).to_df().to_dict() == {"chr1:10": {"a": 0.25, "b": 0.5}}


def test_a_nanopolish_group_gives_each_of_its_cpgs_the_call(tmp_path):
    header = (
        "chromosome start end num_motifs_in_group called_sites called_sites_methylated freq group_sequence"
    )
    adata = read_text(
        tmp_path, f"{header}\nchr1 9 13 2 8 2 0.25 AAAAACGTTCGAAAA\nchr1 49 49 1 3 3 1 split-group\n"
    )
    assert adata.to_df().iloc[0].to_dict() == {"chr1:10": 0.25, "chr1:14": 0.25, "chr1:50": 1}
    assert adata.layers["coverage"].tolist() == [[4, 4, 3]]


def test_what_may_be_reads_or_another_modification_is_no_beta(tmp_path):
    depths = "".join(f"chr1 {10 * n} {10 * n + 1} {11 + n}\n" for n in range(9))
    for text, cause in (
        (depths, "only whole numbers"),
        (depths.replace("\n", " 30\n"), "only whole numbers"),
        ("chr pos N X\nchr1 1,040 4 1\n", "no whole number"),
        ("chr1 1,040 1,040 25 1 3\n", "thousands separator"),
        ("chr1 9 10 a 4 + 9 10 0 4 25\n", "but rows of code 'a'"),
    ):
        with pytest.raises(mb.InputError, match=cause):
            read_text(tmp_path, text)
    assert read_text(tmp_path, depths, values="percent").X[0, 0] == pytest.approx(0.11)


def test_tools_prefixes_are_no_part_of_a_name(tmp_path):
    (tmp_path / "allc_a.tsv").write_text("1\t5\t+\tCGA\t1\t4\t1\n")
    (tmp_path / "CpG_context_b.cov").write_text("1\t5\t5\t50\t1\t1\n")
    (tmp_path / "CHH_context_b.cov").write_text("1\t7\t7\t0\t0\t1\n")
    assert mb.read(tmp_path).to_df().to_dict() == {"chr1:5": {"a": 0.25, "b": 0.5}}


def test_a_samples_levels_are_read_and_not_its_depths(tmp_path):
    for name, said, value in (("counts", "counts", 12), ("meth", "fractions", 0.25)):
        track = f'track type="bedGraph" description="a CpG methylation {said}"'
        (tmp_path / f"a_CpG.{name}.bedGraph").write_text(f"{track}\nchr1\t9\t10\t{value}\n")
    assert mb.read(tmp_path).to_df().to_dict() == {"chr1:10": {"a": 0.25}}


def test_a_sample_may_have_a_file_for_each_chromosome_and_never_two_for_one(tmp_path):
    for name, chrom in (("a.chr1", "chr1"), ("a.chr2", "chr2"), ("b", "chr1")):
        (tmp_path / f"{name}.cov").write_text(f"{chrom}\t10\t10\t50\t1\t1\n")
    assert mb.read(tmp_path).to_df().count(axis=1).to_dict() == {"a": 2, "b": 1}
    (tmp_path / "b.bismark.cov").write_text("chr1\t20\t20\t50\t1\t1\n")
    with pytest.raises(mb.InputError, match="for one sample"):
        mb.read(tmp_path)
