import hashlib
import json
import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pandas as pd
import pytest
from helpers import run

import methbridge as mb
from methbridge._runtime.checksums import checksummed
from methbridge._runtime.output import write_csv
from methbridge._runtime.results import claim_folder, written_folder
from methbridge._runtime.scratch import Scratch
from methbridge.report._provenance import provenance

NAMES = ("a.csv", "b.csv", "methods", "run.json")


def write(folder, text, names=NAMES[:2], force=True, inputs=()):
    record = {"versions": {"methbridge": ""}, "inputs": {path.name: {"path": str(path)} for path in inputs}}
    with written_folder(folder, NAMES, record, force=force) as stage:
        for name in names:
            (stage / name).parent.mkdir(exist_ok=True)
            (stage / name).write_text(text)


def contents(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_force_replaces_and_removes_only_what_a_run_wrote(tmp_path):
    write(tmp_path, "first", ["a.csv", "methods/x.csv"])
    (tmp_path / "notes.txt").write_text("mine")
    write(tmp_path, "second", ["b.csv"])
    assert set(contents(tmp_path)) == {"b.csv", "notes.txt", "run.json"}


def write_other(folder, names, inputs=()):
    """As a command with other files does."""
    record = {"versions": {"methbridge": ""}, "inputs": {path.name: {"path": str(path)} for path in inputs}}
    with written_folder(folder, [*names, "run.json"], record, force=True) as stage:
        for name in names:
            (stage / name).write_text("other")


def test_force_removes_another_commands_files_unless_they_were_edited(tmp_path):
    write_other(tmp_path, ["metal.tsv", "edited.txt"])
    (tmp_path / "edited.txt").write_text("mine")
    write(tmp_path, "second")
    assert set(contents(tmp_path)) == {"a.csv", "b.csv", "edited.txt", "run.json"}


@pytest.mark.parametrize("read", ["cohort.txt", ""])
def test_the_result_that_a_run_reads_stays_beside_it(tmp_path, read):
    write_other(tmp_path, ["cohort.txt", "qc.html"])
    write_other(tmp_path, ["metal.tsv"], inputs=[tmp_path / read])
    write(tmp_path, "third", inputs=[tmp_path / read])
    assert set(contents(tmp_path)) == {"a.csv", "b.csv", "cohort.txt", "qc.html", "run.json"}


@pytest.mark.parametrize("force", [False, True])
@pytest.mark.parametrize("mine", ["a.csv", "b.csv", "methods/mine.txt", "run.json"])
def test_a_file_that_the_user_made_or_edited_is_never_replaced(tmp_path, mine, force):
    write(tmp_path, "first", ["a.csv", "methods/x.csv"])
    (tmp_path / mine).write_text("mine!")
    before = contents(tmp_path)
    with pytest.raises(mb.InputError, match=mine.partition("/")[0]) as refusal:
        write(tmp_path, "second", force=force)
    assert "--force" not in str(refusal.value)
    assert contents(tmp_path) == before


def test_commands_never_destroy_their_inputs(cohort, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    mb.write(cohort, "st/cohort.zarr")
    mb.write(cohort, "st/betas.csv")
    cohort.obs.to_csv("st/samples.csv")
    cohort.obs[::-1].to_csv("st/betas.samples.csv")
    Path("link.csv").symlink_to("st/samples.csv")
    Path("thesis.zarr").mkdir()
    Path("thesis.zarr/chapter.txt").write_text("mine")
    before = contents(tmp_path)
    for arguments, cause in (
        ("preprocess st/betas.csv --samples st/samples.csv -o st", "an input"),
        ("preprocess st/betas.csv --samples link.csv -o st", "an input"),
        ("preprocess st/cohort.zarr -o st", "an input"),
        ("preprocess st/cohort.zarr -o st/cohort.zarr/out", "lies in the input"),
        ("convert st/cohort.zarr -o st/cohort.zarr", "an input"),
        ("convert st/cohort.zarr --samples st/betas.samples.csv -o st/betas.csv", "an input"),
        ("convert st -o st/betas.csv", "an input"),
        ("convert st/cohort.zarr -o st/betas.tsv", "belongs to no earlier betas.tsv"),
        ("convert st/betas.csv -o thesis.zarr", "no cohort store"),
        ("preprocess absent.csv -o st/betas.csv/out", "is a file"),
    ):
        result = run(*arguments.split(), "--force")
        assert (result.exit_code, cause in result.stderr) == (1, True), result.stderr
        assert contents(tmp_path) == before


def test_a_second_run_on_one_output_is_refused_at_once(tmp_path):
    with claim_folder(tmp_path / "new/out", NAMES, force=True), ThreadPoolExecutor() as pool:
        assert "Another run" in str(pool.submit(write, tmp_path / "new/out", "second").exception())
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("step", range(6))
@pytest.mark.parametrize("how", ["error", "signal"])
def test_an_interrupt_during_the_renames_never_mixes_two_results(tmp_path, monkeypatch, step, how):
    write(tmp_path, "old")
    rename, steps, seen = Path.rename, iter(range(99)), []

    def interrupted(source, target):
        seen.append({path.read_text() for path in tmp_path.glob("*.csv")})
        if next(steps) == step:
            if how == "error":
                raise KeyboardInterrupt
            signal.raise_signal(signal.SIGINT)
        return rename(source, target)

    monkeypatch.setattr(Path, "rename", interrupted)
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        write(tmp_path, "new")
    signal.signal(signal.SIGINT, handler)
    assert max(map(len, seen)) == 1
    left = contents(tmp_path)
    assert set(json.loads(left.pop("run.json"))["outputs"]) == set(left) == {"a.csv", "b.csv"}
    assert set(left.values()) == {b"old" if how == "error" else b"new"}


def test_a_checksum_is_that_of_the_input_as_it_was_read(cohort, tmp_path):
    (path := tmp_path / "sheet.csv").write_text("read")
    inputs = {"samples": checksummed(path)}
    path.write_text("edited later")
    record = provenance(cohort, inputs, [])
    assert record["inputs"]["samples"]["sha256"] == hashlib.sha256(b"read").hexdigest()
    assert "changed during the run" in record["notes"][0]


def test_a_scratch_folder_lives_as_long_as_its_lock(tmp_path):
    living = Scratch(tmp_path)
    dead = living.path.with_name(living.path.name + "x")
    dead.mkdir()
    for file in (living.path / "data", dead / "data", dead / ".lock"):
        file.touch()
    Scratch(tmp_path).discard()
    assert list(tmp_path.iterdir()) == [living.path]


def test_a_logical_column_may_have_gaps(tmp_path):
    write_csv(pd.DataFrame({"x": pd.array([True, None, False])}), tmp_path / "a.csv")
    assert (tmp_path / "a.csv").read_text() == "index,x\n0,True\n1,\n2,False\n"
