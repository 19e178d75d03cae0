import importlib
import sys

import pytest

SOURCE = """from methbridge._runtime.compiled import compiled

@compiled
def twice(x):
    return 2 * x
"""


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
@pytest.mark.parametrize("kept", [0, 40])
def test_a_damaged_cache_is_made_again_and_a_sound_one_is_used(tmp_path, monkeypatch, suffix, kept):
    (tmp_path / "loops.py").write_text(SOURCE)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr("numba.config.CACHE_DIR", str(tmp_path))
    monkeypatch.delitem(sys.modules, "loops", raising=False)
    loops = importlib.import_module("loops")

    def is_read_from_cache():
        twice = importlib.reload(loops).twice
        assert twice(2) == 4
        return bool(twice.stats.cache_hits)

    assert not is_read_from_cache()
    (path,) = tmp_path.rglob(f"*.{suffix}")
    path.write_bytes(path.read_bytes()[:kept])
    assert not is_read_from_cache()
    assert is_read_from_cache()
