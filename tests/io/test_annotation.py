import gzip
import io
import tarfile
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pandas as pd
import pytest
from typer.testing import CliRunner

import methbridge as mb
from methbridge.cli import app

MANIFEST = "/annotations/hg38/HM27/probe_infos.csv.zip"
SERIES = "/series/GSE41nnn/GSE41169"


@pytest.fixture
def server(monkeypatch, tmp_path):
    """Serves `files` on loopback. A tuple is a download that breaks off."""
    files, requests = {}, []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            requests.append(self.path)
            if (content := files.get(self.path)) is None:
                return self.send_error(404)
            content, size = content if isinstance(content, tuple) else (content, len(content))
            self.send_response(200)
            self.send_header("Content-Length", str(size))
            self.end_headers()
            return self.wfile.write(content)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as running:
        threading.Thread(target=running.serve_forever, args=(0.02,), daemon=True).start()
        for service in ("MANIFEST", "GEO", "XENA"):
            monkeypatch.setenv(f"METHBRIDGE_{service}_URL", f"http://127.0.0.1:{running.server_port}")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setenv("METHBRIDGE_CACHE", str(tmp_path / "cache"))
        yield files, requests
        running.shutdown()


@pytest.fixture
def betas(tmp_path):
    (path := tmp_path / "betas.csv").write_text("id,a,b\ncg00000292,0.1,0.2\ncg00002426,0.3,0.4\n")
    return path


def test_a_manifest_is_downloaded_once_verified_and_replaced_if_damaged(server, shared, betas, tmp_path):
    files, requests = server
    whole = (shared / "data/annotation/hm27_hg38_probe_infos.csv.zip").read_bytes()
    for served, cause in (
        (None, "Not Found"),
        ((whole[:999], len(whole)), "broke off"),
        (whole[::-1], "not the expected"),
    ):
        files[MANIFEST] = served
        with pytest.raises(mb.DownloadError, match=f"{cause}.*27k_hg38.csv.zip"):
            mb.read(betas, annotation="27k", genome="hg38")
        assert not list(tmp_path.glob("cache/*"))
    files[MANIFEST] = whole
    for expected_requests in (4, 4):
        adata = mb.read(betas, annotation="27k", genome="hg38")
        assert len(requests) == expected_requests
    assert adata.var.loc["cg00000292", ["chrom", "pos", "design"]].tolist() == ["chr16", 28878779, "I"]
    assert adata.uns["methbridge"]["genome"] == "hg38"
    (tmp_path / "cache/27k_hg38.csv.zip").write_bytes(whole[:999])
    assert mb.read(betas, annotation="HM27", genome="hg38").var.equals(adata.var)

    betas.write_text(betas.read_text().replace("292", "292_TC21"))
    with pytest.raises(mb.InputError, match="27k by annotation=, but ids such as 'cg00000292_TC21'"):
        mb.read(betas, annotation="27k", genome="hg38")


def test_illuminas_manifest(shared):
    manifest = mb.io.read_annotation(shared / "data/formats/manifest/hm450_manifest_excerpt.csv")
    assert (len(manifest.sites), len(manifest.controls)) == (18, 24)
    row = manifest.sites.loc["cg03653856"]
    assert row.tolist() == ["chr3", 197500859, "I", "Grn", 64649502, 71783336, 3]
    assert manifest.controls.iloc[0].tolist() == [34648333, "STAINING", "Biotin (Bkg)"]


def test_flags_and_promoters_come_from_the_manifest_and_show_in_the_markers(cohort, tmp_path):
    ids = cohort.var_names[:3]
    manifest = pd.DataFrame(
        {
            "CHR": ["X", "1", "1"],
            "UCSC_RefGene_Name": ["A;A;B", "C", ""],
            "UCSC_RefGene_Group": ["Body;TSS200;Body", "Body", ""],
            "SNP_DISTANCE": ["40", "30;1", "0;9"],
            "SNP_MinorAlleleFrequency": ["0.5", "0.001;0.2", "0.001;0.4"],
            "MASK_mapping": ["FALSE", "FALSE", "TRUE"],
        },
        ids,
    )
    adata = mb.read(mb.write(cohort, tmp_path / "c.h5ad"), annotation=manifest)
    assert adata.var["promoter"].dropna().to_dict() == {ids[0]: "A"}
    flags = mb.tl.select(adata, method="ttest", case="case", control="control")["flag"]
    assert flags.dropna().to_dict() == dict(
        zip(ids, ["sex chromosome", "SNP", "cross-reactive"], strict=True)
    )


def test_builds_are_chosen_or_refused_and_never_mixed(shared, betas):
    both, hg38 = (
        shared / f"data/annotation/hm27_{name}" for name in ("manifest.tsv.gz", "hg38_probe_infos.csv.zip")
    )
    assert mb.read(betas, annotation=both).var["pos"].iloc[0] == 28890100
    assert mb.read(betas, annotation=both, genome="hg18").var["pos"].iloc[0] == 28797601
    for options in ({"annotation": both, "genome": "hg38"}, {"annotation": [both, hg38]}):
        with pytest.raises(mb.InputError, match="genome build is in dispute"):
            mb.read(betas, **options)
    rows = pd.DataFrame({"Genome_Build": [37, 36, 37], "CHR": 1, "MAPINFO": [5, 6, 7]}, ["a", "b", "c"])
    with pytest.warns(mb.MethbridgeWarning, match="1 site .* not on hg19"):
        assert mb.io.read_annotation(rows).sites["pos"].isna().tolist() == [False, True, False]


def test_fetch_from_geo(server, shared, tmp_path):
    files, requests = server
    name = "GSE41169-GPL13534_series_matrix.txt.gz"
    files[f"{SERIES}/matrix/"] = f'<a href="{name}">{name}</a>'.encode()
    matrix = shared / "data/formats/geo_series_matrix/GSE41169_series_matrix_truncated.txt"
    files[f"{SERIES}/matrix/{name}"] = gzip.compress(matrix.read_bytes())
    with tarfile.open(fileobj=(archive := io.BytesIO()), mode="w") as members:
        for colour in ("Grn", "Red"):
            members.add(
                shared / f"data/idat/27k/5318317007_A_{colour}.idat.gz", f"../GSM1009660_x_{colour}.idat.gz"
            )
    files[f"{SERIES}/suppl/GSE41169_RAW.tar"] = archive.getvalue()[:500_000]

    arguments = ["fetch", "gse41169", "--raw", "-o", str(tmp_path / "data")]
    assert "no whole tar archive" in CliRunner().invoke(app, arguments).stderr
    assert [path.name for path in (tmp_path / "data").iterdir()] == [name]
    files[f"{SERIES}/suppl/GSE41169_RAW.tar"] = archive.getvalue()
    table, folder = CliRunner().invoke(app, arguments).stdout.split()
    assert requests.count(f"{SERIES}/matrix/{name}") == 1
    assert mb.read(table).shape == (5, 37)
    sheet = mb.read(table).obs[:1]
    adata = mb.read(folder, samples=sheet, annotation=shared / "data/annotation/hm27_manifest.tsv.gz")
    assert adata.obs["age"].tolist() == [32]
    fetched = mb.read([table, folder], annotation=shared / "data/annotation/hm27_manifest.tsv.gz")
    assert fetched.obs["age"].tolist() == [32]


def test_fetch_from_xena(server, tmp_path):
    server[0]["/TCGA.LUAD.sampleMap/HumanMethylation450.gz"] = gzip.compress(
        b"sample\tTCGA-AB-0001-01\tTCGA-AB-0001-11\ncg001\t0.1\t0.2\n"
    )
    (path,) = mb.io.fetch("TCGA-LUAD", tmp_path)
    assert mb.read(path).obs["condition"].tolist() == ["tumor", "normal"]
    with pytest.raises(mb.DownloadError, match="TCGA.NONE.*Not Found"):
        mb.io.fetch("TCGA-NONE", tmp_path)
    with pytest.raises(mb.InputError, match="neither a GEO series"):
        mb.io.fetch("../x", tmp_path)


def test_a_declared_platform_that_the_ids_contradict(shared):
    with pytest.raises(mb.InputError, match="450k by platform=, but the data have 27,578 sites, as 27k has"):
        mb.read(shared / "data/cohorts/tcga_kirp_27k/betas.tsv.gz", platform="450k")
