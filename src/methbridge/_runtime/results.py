"""What a run may replace: never its inputs, and in a result folder only what an earlier run wrote."""

import filecmp
import hashlib
import json
import os
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from methbridge._runtime.errors import InputError, listing
from methbridge._runtime.invocation import current_invocation
from methbridge._runtime.output import write_json
from methbridge._runtime.result_summary import summarise_results
from methbridge._runtime.staging import RECORD, locked, staged

Inputs = Iterable[str | os.PathLike[str]]
_FINGERPRINTED_BYTES = 2**22
_STORE_MARKS = (".zgroup", "zarr.json")
_STORE_MEMBERS = {"X", "obs", "var", "layers", "obsm", "varm", "obsp", "varp", "uns", "raw", "zarr.json"}


@contextmanager
def claim_files(folder: Path, names: list[str], *, force: bool, inputs: Inputs = ()) -> Iterator[None]:
    """Hold the place of a file or store that the user has named, and of any that go beside it."""
    with locked(folder, names[0]):
        existing = _existing(folder, names, inputs)
        for path in existing:
            if path.is_dir() and not _holds_only_a_store(path):
                raise InputError(f"{path} is a folder, and no cohort store alone; choose another place.")
        _require_force([path for path in existing if path.name == names[0]], force)
        yield


@contextmanager
def written_files(folder: Path, names: list[str], *, force: bool) -> Iterator[Path]:
    """Yield a folder to write `names` into. They reach `folder` together, once all are whole."""
    with claim_files(folder, names, force=force):
        # The files beside an earlier first one are its own. Without one they are someone else's.
        replaced = names if (folder / names[0]).exists() else []
        with staged(folder, outdated=replaced) as stage:
            yield stage
            for path in [] if replaced else stage.iterdir():
                if (old := folder / path.name).exists() and not filecmp.cmp(old, path, shallow=False):
                    raise InputError(
                        f"{old} exists, and belongs to no earlier {names[0]}; choose another name."
                    )


@contextmanager
def claim_folder(folder: Path, names: Collection[str], *, force: bool, inputs: Inputs = ()) -> Iterator[None]:
    """Hold a result folder for a run that may write `names`. It refuses before any work is done."""
    with locked(folder):
        _check_folder(folder, names, force, inputs)
        yield


@contextmanager
def written_folder(
    folder: Path, names: Collection[str], record: Mapping[str, Any], *, force: bool
) -> Iterator[Path]:
    """Yield a folder to write some of `names` into. With `record` as run.json, they replace the last result.

    That result's other files go too. The paths under `record["inputs"]` are never replaced.
    """
    inputs = [each["path"] for each in record["inputs"].values()]
    with claim_folder(folder, names, force=force, inputs=inputs):
        outdated = list(names)
        with staged(folder, outdated=outdated) as stage:
            yield stage
            _check_folder(folder, names, force, inputs)  # Writing a large result takes minutes.
            others = _unchanged_outputs(folder, but=names)
            sources = {name: others[name] for name in _sources(folder, others, inputs)}
            outdated += others.keys() - sources.keys()
            written = {path.name: _fingerprint(path) for path in sorted(stage.iterdir())}
            if invocation := current_invocation.get():
                record = {**record, "invocation": invocation, "results": summarise_results(stage)}
            kept = {"kept_outputs": list(sources)} if sources else {}
            write_json({**record, "outputs": sources | written, **kept}, stage / RECORD)


def recorded_outputs(folder: Path) -> dict[str, str]:
    """The fingerprint of each file that a run has written into `folder`."""
    return _record_in(folder).get("outputs", {})


def _record_in(folder: Path) -> dict[str, Any]:
    """What run.json says of the files, or nothing if it is damaged or another program's."""
    try:
        record = json.loads((folder / RECORD).read_bytes())
        files = {
            "outputs": dict(record["outputs"]),
            "kept_outputs": set(record.get("kept_outputs", ())),
            "inputs": {Path(each["path"]) for each in record["inputs"].values()},
        }
        return files if "methbridge" in record["versions"] else {}
    except (OSError, ValueError, KeyError, TypeError, AttributeError, RecursionError):
        return {}


def _unchanged_outputs(folder: Path, but: Collection[str]) -> dict[str, str]:
    outputs = recorded_outputs(folder)
    paths = (path for path in sorted(folder.iterdir()) if path.name in outputs and path.name not in but)
    return {path.name: mark for path in paths if (mark := _fingerprint(path)) == outputs[path.name]}


def _sources(folder: Path, outputs: Collection[str], inputs: Inputs) -> list[str]:
    """The outputs that stay beside a new result: those of a run whose cohort or model was read since."""
    record = _record_in(folder)
    read = {Path(each).expanduser().resolve() for each in inputs}
    own = [name for name in outputs if name not in record["kept_outputs"]]
    is_read = any(path.is_relative_to((folder / name).resolve()) for path in read for name in own)
    # A model is given as its folder. A folder that the earlier run read too holds the data instead.
    is_read |= folder.resolve() in read - {each.resolve() for each in record.get("inputs", ())}
    return [name for name in outputs if is_read or name not in own]


def _check_folder(folder: Path, names: Collection[str], force: bool, inputs: Inputs) -> None:
    existing, outputs = _existing(folder, dict.fromkeys([*names, RECORD]), inputs), recorded_outputs(folder)
    foreign = [
        path.name
        for path in existing
        if not (outputs if path.name == RECORD else outputs.get(path.name) == _fingerprint(path))
    ]
    if foreign:
        raise InputError(
            f"The results would replace {listing(foreign, 8)} in {folder}, which no earlier run is known to "
            "have written, or which changed since. Choose another folder, or move what is in the way."
        )
    _require_force(existing, force)


def _existing(folder: Path, names: Iterable[str], inputs: Inputs) -> list[Path]:
    """The targets that are there already. None may be an input, hold one, or lie in an input store."""
    existing = [folder / name for name in names if (folder / name).exists()]
    for source in filter(Path.exists, (Path(each).expanduser().resolve() for each in inputs)):
        if _is_store(source) and folder.resolve().is_relative_to(source):
            raise InputError(f"{folder} lies in the input {source}; choose another place.")
        for target in existing:
            if any(map(target.samefile, (source, *source.parents))):
                raise InputError(
                    f"Writing {target} would destroy an input of this run; choose another place."
                )
    return existing


def _require_force(existing: list[Path], force: bool) -> None:
    if existing and not force:
        raise InputError(f"{existing[0]} exists; choose another place, or replace it with --force.")


def _is_store(path: Path) -> bool:
    return any((path / mark).is_file() for mark in _STORE_MARKS)


def _holds_only_a_store(folder: Path) -> bool:
    names = {path.name for path in folder.iterdir()}
    visible = {name for name in names if not name.startswith(".")}
    return not names or (_is_store(folder) and visible <= _STORE_MEMBERS)


def _fingerprint(path: Path) -> str:
    """Quick at any size, and unchanged by copying: sizes, and the beginning of each file outside a store."""
    digest, is_store = hashlib.sha256(), _is_store(path)
    for file in filter(Path.is_file, sorted(path.rglob("[!.]*")) if path.is_dir() else [path]):
        digest.update(os.fsencode(f"{file.relative_to(path).as_posix()} {file.stat().st_size}\n"))
        if not is_store:
            with file.open("rb") as stream:
                digest.update(stream.read(_FINGERPRINTED_BYTES))
    return digest.hexdigest()[:16]
