import gzip

import pytest

import methbridge as mb
from methbridge.io import _limits

HEAD = "id,a,b\n" + "".join(f"cg{number:03},0.1,0.2\n" for number in range(300))
READERS = {
    "data": lambda path, _: mb.read(path),
    "sheet": lambda path, table: mb.read(table, samples=path),
    "annotation": lambda path, _: mb.io.read_annotation(path),
    "genes": lambda path, _: mb.io.read_genes(path),
    "sites": lambda path, _: mb.io.read_site_list(path),
}


@pytest.mark.parametrize("read", READERS.values(), ids=READERS)
@pytest.mark.parametrize(
    ("unit", "limit", "cause"),
    [
        ("0,", "MAX_LINE_BYTES", "a line of over"),
        ("\n", "MAX_FILLER_LINES", "blank lines and comments"),
        (",,\r", "MAX_FILLER_LINES", "blank lines and comments"),
        ("# note\n", "MAX_FILLER_BYTES", "blank lines and comments"),
        ("cg001,0.1,0.2\n", "UNCHECKED_BYTES", "times its size"),
    ],
)
def test_text_past_a_limit_is_refused(tmp_path, monkeypatch, read, unit, limit, cause):
    monkeypatch.setattr(_limits, limit, 100_000)
    (table := tmp_path / "betas.csv").write_text(HEAD)
    (path := tmp_path / "big.csv.gz").write_bytes(gzip.compress((HEAD + unit * 200_000).encode()))
    with pytest.raises(mb.InputError, match=f"big.csv.gz .*{cause}"):
        read(path, table)
