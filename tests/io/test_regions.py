"""Regions as input, as columns of a cohort, and as BED and bigWig files."""

import numpy as np
import pandas as pd
import polars as pl
import pybigtools
import pytest
from anndata import AnnData
from hypothesis import given
from hypothesis import strategies as st

import methbridge as mb
from methbridge.cohort.intervals import SiteOrder
from methbridge.cohort.sites import genomic_order, locations

PLACES = st.tuples(st.sampled_from(["chr1", "chr10", "chr2"]), st.integers(1, 30))


@given(st.lists(PLACES, min_size=1), st.lists(st.tuples(PLACES, st.integers(0, 9)), min_size=1))
def test_sites_fall_into_the_intervals_that_hold_them(sites, intervals):
    sites = [*sites, (intervals[0][0][0], 5), ("chr1", None)]
    var = pd.DataFrame(sites, [f"s{-n:03}" for n in range(len(sites))], ["chrom", "pos"])
    rows = [(chrom, start, start + width, f"r{n}") for n, ((chrom, start), width) in enumerate(intervals)]
    table = pl.DataFrame(rows, ["chrom", "start", "end", "name"], orient="row")
    inside = np.array([[c == row[0] and row[1] <= (p or 0) <= row[2] for c, p in sites] for row in rows])
    order = SiteOrder(var)
    np.testing.assert_array_equal(order.members(table, "the table").toarray(), inside)
    expected = [";".join(table["name"].filter(column)) for column in inside.T]
    labels = order.labels(table, "the table", pl.col("name").str.join(";"))
    assert [each if isinstance(each, str) else "" for each in labels] == expected
    ranks = [(int(c[3:]) if p else 99, p or 0, name) for (c, p), name in zip(sites, var.index, strict=True)]
    assert [ranks[at] for at in genomic_order(locations(var))] == sorted(ranks)


@pytest.fixture
def counts():
    """Five sites, out of order, of which the last was masked in the first sample."""
    var = pd.DataFrame({"chrom": ["chr2", *["chr1"] * 4], "pos": [50, 100, 5500, 200, 201]})
    var.index = var["chrom"] + ":" + var["pos"].astype(str)
    depth = np.array([[4, 10, 8, 30, 2], [0, 0, 2, 0, 0], [5, 5, 5, 5, 5]], np.float32)
    betas = np.array(
        [[1, 0.1, 0.5, 0.5, np.nan], [np.nan, np.nan, 0, np.nan, np.nan], [0, 0.2, 0.4, 0.6, 0.8]]
    )
    obs = pd.DataFrame({"condition": ["Tumor", "tumor", "../normal"]}, list("abc"))
    return AnnData(betas.astype(np.float32), obs, var, layers={"coverage": depth})


def on_disk(adata, folder):
    return mb.read(mb.write(adata, folder / "cohort.zarr"), on_disk=True)


REGIONS = {
    "plain.bed": "chr1\t99\t201\tA\nchr1\t199\t5500\tB\nchr1\t100\t199\tempty\n",
    "exponent.bed": "chr1\t9.9e+01\t201\tA\nchr1\t199\t5.5e+03\tB\n",
    "track.txt": 'track name="a b"\n# note\n1 99 201 A\n\n1 199 5500 B\n',
    "ucsc.txt": "#bin\tchrom\tchromStart\tchromEnd\tname\n585\tchr1\t99\t201\tA\n585\tchr1\t199\t5500\tB\n",
    "table.csv": "My regions\nName;Chr;Start;End\nA;1;100;201\nB;1;200;5.500\nA;1;100;201\n",
    "from_r.txt": '"seqnames" "start" "end" "name"\n"1" "chr1" 100 201 "A"\n"2" "chr1" 200 5500 "B"\n',
}


@pytest.mark.parametrize("name", REGIONS)
def test_the_reads_of_given_regions_are_added_up(counts, tmp_path, name):
    (path := tmp_path / name).write_text(REGIONS[name])
    for cohort in (counts, on_disk(counts, tmp_path)):
        regions = mb.pp.aggregate(cohort, path)
        assert regions.var["name"].to_dict() == {"chr1:100-201": "A", "chr1:200-5500": "B"}
        np.testing.assert_array_equal(regions.layers["coverage"], [[40, 38], [0, 2], [15, 15]])
        np.testing.assert_allclose(regions.X, [[0.4, 0.5], [np.nan, 0], [8 / 15, 0.6]], rtol=1e-6)
    stored = mb.read(mb.write(regions, tmp_path / "regions.h5ad"))
    assert stored.var[["pos", "end", "n_sites"]].to_numpy().tolist() == [[100, 201, 3], [200, 5500, 3]]


def test_promoters_add_reads_only_through_aggregate(counts, tmp_path):
    (genes := tmp_path / "genes.txt").write_text("chr1\t300\t9000\tG\t0\t+\n")
    assert mb.pp.aggregate(counts[[0]], "promoters", genes=genes).X[0, 0] == pytest.approx(0.4)
    assert mb.pp.promoters(counts[[0]], genes=genes).X[0, 0] == pytest.approx(0.3)


def test_regions_that_cannot_be_right_are_refused(counts, tmp_path):
    for text, cause in (
        ("chr1\t99\t201\nchr1\t500\t300\n", "'chr1 500 300', which is no"),
        ("chr1\t99\t201\nchr1\t500\n", "which is no chromosome"),
        ("chr1\tNA\t201\nchr1\t1\t300\n", "which is no chromosome"),
        ("chr1\t7000\t8000\n", "No site lies in any"),
        ("scaffold\t1\t9\n", "shares no chromosome"),
        ("a,b\nc,d\n", "holds no regions"),
    ):
        (path := tmp_path / "a.bed").write_text(text)
        with pytest.raises(mb.InputError, match=cause):
            mb.pp.aggregate(counts, path)


@pytest.mark.parametrize(
    "text",
    [
        "chr1\t10000\t11000\nchr1\t16500\t17000\n",
        "chrom\tstart\tend\n1\t10001\t11000\n1\t16501\t17000\n",
        "585\tchr1\t10000\t11000\tCpG: 90\t1000\n585\tchr1\t16500\t17000\tCpG: 40\t500\n",
        'track name="CpG islands" color=0,100,0\nchr1 10000 11000 one\nchr1 16500 17000 two\n',
    ],
)
def test_calls_get_their_relation_to_the_nearest_island(tmp_path, text):
    zones = {6000: "OpenSea", 6001: "N_Shelf", 8001: "N_Shore", 10000: "N_Shore", 10001: "Island"}
    zones |= {11000: "Island", 12900: "S_Shore", 14600: "N_Shore", 21000: "S_Shelf", 21001: "OpenSea"}
    (tmp_path / "islands.txt").write_text(text)
    (tmp_path / "a.cov").write_text("".join(f"chr1\t{pos}\t{pos}\t50\t1\t1\n" for pos in zones))
    var = mb.read(tmp_path / "a.cov", annotation=tmp_path / "islands.txt").var
    assert dict(zip(var["pos"], var["island"], strict=True)) == zones


def test_a_table_of_named_regions_is_no_list_of_islands(tmp_path):
    (tmp_path / "betas.csv").write_text("id,a,b\nDMR1,0.1,0.2\nDMR2,0.3,0.4\n")
    (table := tmp_path / "dmrs.csv").write_text(
        "chr,start,end,name,gene\n1,100,900,DMR1,A\n2,100,900,DMR2,B\n"
    )
    var = mb.read(tmp_path / "betas.csv", annotation=table).var
    assert var["gene"].tolist() == ["A", "B"]
    assert "island" not in var


def records(path):
    track = pybigtools.open(str(path))
    return [
        (name, start, end, round(value, 5))
        for name in sorted(track.chroms())
        for start, end, value in track.records(name)
    ]


def test_tracks_pool_the_reads_of_a_group(counts, tmp_path):
    for cohort in (counts, on_disk(counts, tmp_path)):
        normal, tumor = mb.io.write_tracks(cohort, tmp_path / "tracks", force=True)
        assert (normal.name, tumor.name) == ("_._normal.bw", "Tumor.bw")
        assert records(tumor) == [
            ("chr1", 99, 100, 0.1),
            ("chr1", 199, 200, 0.5),
            ("chr1", 5499, 5500, 0.4),
            ("chr2", 49, 50, 1),
        ]
    with pytest.raises(mb.InputError, match="force"):
        mb.io.write_tracks(counts, tmp_path / "tracks")


def test_tracks_of_arrays_average_replicates_and_leave_out_failed_samples(counts, tmp_path):
    del counts.layers["coverage"]
    counts.var["pos"] = pd.array([None, 100, 100, 200, 200], "Int64")
    counts.obs["qc_failed"] = [None, "low signal", None]
    with pytest.warns(mb.MethbridgeWarning, match="lack"):
        paths = mb.io.write_tracks(counts, tmp_path, by=None)
    assert [path.name for path in paths] == ["a.bw", "c.bw"]
    assert records(paths[1]) == [("chr1", 99, 100, 0.3), ("chr1", 199, 200, 0.7)]


def test_regions_go_to_bed_with_their_direction_and_come_back(tmp_path):
    regions = pd.DataFrame(
        {
            "chrom": ["chr2", "chr1"],
            "start": [100, 5],
            "end": [900, 9],
            "delta_beta": [0.3, -0.25],
            "gene": ['<A\t"', None],
        },
        ["chr2:100-900", "chr1:5-9"],
    ).assign(score=0.5, contrast='tumor vs "normal"', effect_scale="log odds")
    track, *rows = mb.io.write_bed(regions, tmp_path / "a.bed").read_text().splitlines()
    assert 'description="tumor vs  normal , effect in log odds, hyper in red, hypo in blue"' in track
    assert [row.split("\t") for row in rows] == [
        ["chr1", "4", "9", "chr1:5-9", "500", ".", "4", "9", "5,113,176", "hypo", "delta_beta=-0.25"],
        [
            "chr2",
            "99",
            "900",
            "chr2:100-900",
            "500",
            ".",
            "99",
            "900",
            "202,0,32",
            "hyper",
            "delta_beta=0.3 gene= A  ",
        ],
    ]
    assert mb.io.read_regions(tmp_path / "a.bed")[["start", "end"]].to_numpy().tolist() == [
        [5, 9],
        [100, 900],
    ]
    markers = (
        regions.drop(columns="end")
        .rename(columns={"start": "pos"})
        .assign(selected=[True, False], region="chr2:1-5000")
    )
    assert (
        mb.io.write_bed(markers, tmp_path / "b.bed").read_text() == "\t".join(rows[1].split("\t")[:9]) + "\n"
    )
    assert mb.io.write_bed(regions[:0], tmp_path / "c.bed").read_text().count("\n") == 1
