"""Contexts, modifications and conversion, and the ids of a whole genome."""

import numpy as np
import pandas as pd
import pytest

import methbridge as mb
from methbridge.cohort import site_ids
from methbridge.cohort.contract import check_cohort
from methbridge.cohort.cytosines import Cytosines
from methbridge.io._per_sample import calls, sequencing

# Position, strand, methylated reads, unmethylated reads, context and the bases from the cytosine on.
CYTOSINES = [
    (10, "+", 3, 1, "CG", "CGA"),
    (11, "-", 1, 3, "CG", "CGT"),
    (20, "+", 1, 9, "CHG", "CAG"),
    (22, "-", 2, 8, "CHG", "CTG"),
    (30, "+", 0, 40, "CHH", "CCA"),
    (31, "-", 2, 38, "CHH", "CTT"),
]
EXPECTED = {
    "CG": {"chr1:10": 0.5},
    "CHG": {"chr1:20": 0.1, "chr1:22": 0.2},
    "CHH": {"chr1:30": 0, "chr1:31": 0.05},
}
EXPECTED["CH"] = EXPECTED["CHG"] | EXPECTED["CHH"]
ROWS = {
    "CX_report.txt": lambda p, s, m, u, c, b: f"chr1 {p} {s} {m} {u} {c} {b}",
    "allc.tsv": lambda p, s, m, u, c, b: f"chr1 {p} {s} {b} {m} {m + u} 1",
    "CGmap": lambda p, s, m, u, c, b: f"chr1 {'CG'[s == '-']} {p} {c} {b[:2]} {m / (m + u)} {m} {m + u}",
    "bed": lambda p, s, m, u, c, b: f"chr1 {p - 1} {p} {'CG'[s == '-']} {c} CA AACAA {m / (m + u)} {m + u}",
    "bedmethyl": lambda p, s, m, u, c, b: f"chr1 {p - 1} {p} m,{c},0 9 {s} 1 1 0 {m + u} 1 {m} {u} 0 0 0 0 0",
}


def write(path, rows):
    path.write_text("".join(row.replace(" ", "\t") + "\n" for row in rows))
    return path


def betas(adata):
    return adata.to_df().iloc[0].to_dict()


@pytest.mark.parametrize("context", EXPECTED)
@pytest.mark.parametrize("ending", ROWS)
def test_a_context_is_chosen_and_the_other_rows_are_counted(tmp_path, ending, context):
    path = write(tmp_path / f"a.{ending}", (ROWS[ending](*each) for each in CYTOSINES))
    n_others = 2 if context == "CH" else 4
    with pytest.warns(mb.MethbridgeWarning, match=f"Passed over {n_others} of the files' 6 rows"):
        adata = mb.read(path, context=context.lower())
    assert betas(adata) == pytest.approx(EXPECTED[context])
    assert Cytosines.of(mb.read(mb.write(adata, tmp_path / "a.h5ad"))).context == context
    is_told = context == "CG" and ending != "bedmethyl"
    assert adata.obs.filter(["qc_conversion"]).to_numpy().ravel() == pytest.approx([0.95] * is_told)


def test_files_without_a_column_of_contexts_are_chosen_by_name(tmp_path):
    for context in ("CG", "CHG", "CHH"):
        rows = [f"chr1 {p} {p} {100 * m / (m + u)} {m} {u}" for p, _, m, u, c, _ in CYTOSINES if c == context]
        write(tmp_path / f"a_{context.replace('CG', 'CpG')}.cov", rows)
    for context in ("CHG", "CHH", "CH"):
        assert betas(mb.read(tmp_path, context=context)) == pytest.approx(EXPECTED[context])
    unnamed = write(tmp_path / "b.cov", ["chr1 10 10 50 1 1"])
    assert mb.read(tmp_path).obs["qc_conversion"].tolist() == pytest.approx([0.95, np.nan], nan_ok=True)
    with pytest.raises(mb.InputError, match="No file of 'b' is known to hold calls in CHH"):
        mb.read(unnamed, context="CHH")
    with pytest.raises(mb.InputError, match="choose one with context="):
        mb.read(tmp_path / "a_CHH.cov")
    assert "Left out" not in mb.io.summary(mb.read(unnamed))


def test_a_modification_is_chosen_in_every_chunk(tmp_path, monkeypatch):
    monkeypatch.setattr(calls, "_CHUNK_CHARACTERS", 100)
    rows = [
        f"chr1 {p} {p + 1} {code} 9 + 1 1 0 10 1 {meth} 2 {8 - meth} 0 0 0 0"
        for code, meth in (("C", 8), ("h", 3), ("m", 5))
        for p in range(10, 200, 10)
    ]
    path = write(tmp_path / "a.bed", rows)
    assert mb.read(path).X.ravel() == pytest.approx([0.5] * 19)
    adata = mb.read(path, modification="5hmc")
    assert adata.X.ravel() == pytest.approx([0.3] * 19)
    assert mb.io.summary(adata)["Calls"] == "5hmC in CG"
    with pytest.raises(mb.InputError, match="measure different things"):
        mb.read(mb.write(adata, tmp_path / "a.h5ad"), context="CHH")


def test_differences_below_zero_are_read_only_as_5hmc(tmp_path):
    path = write(tmp_path / "d.tsv", ["probe a b", "cg001 0.1 -0.02", "cg002 -0.01 0.2"])
    with pytest.raises(mb.InputError, match="modification='5hmC'"):
        mb.read(path)
    with pytest.warns(mb.MethbridgeWarning, match="2 values of 5hmC"):
        np.testing.assert_allclose(mb.read(path, modification="5hmC").X, [[0.1, 0], [0, 0.2]])


@pytest.mark.parametrize("on_disk", [False, True])
def test_a_genome_in_many_chunks_keeps_its_values_and_its_stored_format(tmp_path, monkeypatch, on_disk):
    for module, name in ((site_ids, "GENOME_WIDE"), (site_ids, "_BATCH"), (sequencing, "_BLOCK_ROWS")):
        monkeypatch.setattr(module, name, 100)
    monkeypatch.setattr(calls, "_CHUNK_CHARACTERS", 2000)
    rng, expected = np.random.default_rng(0), {}
    for name in "abc":
        chrom, pos = np.divmod(np.sort(rng.choice(1200, 700, replace=False)), 100)
        meth, unmeth = rng.integers(0, 300, 700), rng.integers(1, 70_000 if name == "b" else 9, 700)
        share = meth / (meth + unmeth)
        table = pd.DataFrame({0: chrom + 1, 1: pos + 1, 2: pos + 1, 3: 100 * share, 4: meth, 5: unmeth})
        expected[name] = pd.Series(share, "chr" + table[0].astype(str) + ":" + table[1].astype(str))
        table = table.sample(frac=1, random_state=0) if name == "c" else table
        table.to_csv(tmp_path / f"{name}.cov", sep="\t", header=False, index=False)
    adata, expected = mb.read(tmp_path, on_disk=on_disk), pd.DataFrame(expected)
    assert adata.var_names.dtype.storage == "pyarrow"
    assert sorted(adata.var_names) == sorted(expected.index)
    np.testing.assert_allclose(np.asarray(adata.X), expected.loc[list(adata.var_names)].T, rtol=1e-6)
    for name in ("a.h5ad", "a.zarr"):
        stored = mb.read(mb.write(adata, tmp_path / name))
        pd.testing.assert_frame_equal(stored.var, adata.var)
    adata.var_names = adata.var_names[[0, *range(adata.n_vars - 1)]]
    with pytest.raises(mb.InputError, match="Duplicate site ids"):
        check_cohort(adata)


def test_a_genomes_ids_never_become_python_strings(tmp_path, monkeypatch):
    monkeypatch.setattr(site_ids, "GENOME_WIDE", 100)
    path = write(
        tmp_path / "a.cov",
        (f"chr1 {p} {p} {100 * (p % 3) / 2} {p % 3} {2 - p % 3}" for p in range(1, 9000, 20)),
    )
    genes, islands = (
        write(tmp_path / "g.bed", ["chr1 9 900 G 0 +"]),
        write(tmp_path / "i.bed", ["chr1 9 900"]),
    )
    converted, to_numpy = [], pd.arrays.ArrowExtensionArray.to_numpy

    def counting(array, *arguments, **options):
        converted.append(len(array))
        return to_numpy(array, *arguments, **options)

    monkeypatch.setattr(pd.arrays.ArrowExtensionArray, "to_numpy", counting)
    adata = mb.read(path, genes=genes, annotation=islands)
    mb.pp.aggregate(adata, "promoters")
    mb.pp.aggregate(adata, islands)
    mb.io.write_tracks(adata, tmp_path, by=None)
    assert max(converted, default=0) < 100
    assert "chr1:1" in adata.var_names
    assert max(converted) == adata.n_vars
