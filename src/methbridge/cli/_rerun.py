"""`methbridge rerun`."""

import hashlib
import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any

import typer

from methbridge._runtime.errors import InputError, listing
from methbridge._runtime.invocation import PLACE_OPTIONS, RERUN_FOLDER
from methbridge.cli import _options as options
from methbridge.cli._console import command, status
from methbridge.cli._options import option

# The commands that write a run.json.
REPEATABLE = (
    "discover",
    "ewas",
    "meta",
    "fraction",
    "assay",
    "compare",
    "train",
    "predict",
    "preprocess",
    "demo",
)
# 1 is an error, and 2 a wrong command line.
DIFFERS = 3


def rerun(
    context: typer.Context,
    record: Annotated[
        Path, typer.Argument(help="A run.json, or the folder that holds it.", show_default=False)
    ],
    out: Annotated[
        Path | None,
        option("DIR", "The folder for the new results. By default rerun, beside run.json.", "--out", "-o"),
    ] = None,
    inputs: Annotated[
        list[Path] | None, option("PATH", "An input that has moved, or a folder to search. May be repeated.")
    ] = None,
    scheduler: options.Scheduler = None,
    threads: options.Threads = None,
    force: options.Force = False,
) -> None:
    """Repeat a recorded run from the same inputs, and say whether the result is the same."""
    from methbridge._runtime.output import write_json
    from methbridge._runtime.result_summary import changed_figures, differences

    with command():
        path = record.expanduser() / "run.json" if record.expanduser().is_dir() else record.expanduser()
        earlier, folder = _read_record(path), path.absolute().parent
        name, target = earlier["invocation"]["command"], (out or folder / RERUN_FOLDER).expanduser()
        if target.resolve() == folder.resolve():
            raise InputError(f"{target} holds the recorded run; give the rerun another folder.")
        force = force or (out is None and _holds_rerun_of(earlier, target))
        with status("Checking the inputs"):
            places = _find_inputs(earlier, folder, [each.expanduser() for each in inputs or []])
        repeated = context.find_root().command.commands[name]  # type: ignore[attr-defined]
        here = {"out": str(target), "force": force, "scheduler": scheduler, "threads": threads}
        words = _command_line(repeated, _relocated(earlier["invocation"]["options"], places), here)
    typer.echo(f"Repeating {name}." + " Its inputs have the recorded checksums." * bool(places))
    with repeated.make_context(name, words, parent=context.find_root()) as own:
        repeated.invoke(own)

    with command():
        later = _read_record(target / "run.json")
        write_json({**later, "rerun_of": _identity(earlier)}, target / "run.json")
    typer.echo(_versions(earlier["versions"], later["versions"]))
    is_checked = {Path(each["path"]) for each in later["inputs"].values()} == set(places.values())
    found = [] if is_checked else ["The rerun has read other inputs than the recorded run."]
    found += differences(earlier["results"], later["results"])
    found += changed_figures(earlier.get("held_out"), later.get("held_out"))
    if found:
        typer.echo("\n  ".join(["The result differs from the recorded one:", *found]))
        raise typer.Exit(DIFFERS)
    compared = [*later["results"], *["the held-out figures"] * bool(later.get("held_out"))]
    typer.echo(f"The result is the same, up to rounding: {', '.join(compared)}.")


def _identity(record: Mapping[str, Any]) -> str:
    """What tells a recorded run from others, wherever its folder has moved."""
    checksums = [each["sha256"] for each in record["inputs"].values()]
    return hashlib.sha256(json.dumps([checksums, record["results"]]).encode()).hexdigest()[:16]


def _holds_rerun_of(record: Mapping[str, Any], folder: Path) -> bool:
    try:
        return _read_record(folder / "run.json").get("rerun_of") == _identity(record)
    except (InputError, OSError):
        return False


def _read_record(path: Path) -> dict[str, Any]:
    from methbridge._runtime.result_summary import is_summary

    try:
        record = json.loads(path.read_bytes())
        if "methbridge" in record["versions"] and "invocation" not in record:
            raise InputError(
                f"{path} names no command, so it was written from Python or by a release without rerun."
            )
        is_whole = (
            record["invocation"]["command"] in REPEATABLE
            and all(isinstance(each, dict) for each in (record["invocation"]["options"], record["versions"]))
            and all(
                isinstance(each[key], str) for each in record["inputs"].values() for key in ("path", "sha256")
            )
            and all(map(is_summary, record["results"].values()))
            and isinstance(record.get("outputs", {}), dict)
            and isinstance(record.get("held_out"), dict | None)
        )
    except InputError:
        raise
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
        is_whole = False
    if not is_whole:
        raise InputError(f"{path} is not the run.json of a methbridge command, or it is damaged.")
    return record


def _find_inputs(record: Mapping[str, Any], folder: Path, given: list[Path]) -> dict[Path, Path]:
    """Where each recorded input lies now. The checksum decides, and names only say where to look."""
    from methbridge._runtime.checksums import checksummed

    results = [folder / name for name in (*record.get("outputs", ()), "run.json", RERUN_FOLDER)]
    places = {}
    for role, each in record["inputs"].items():
        recorded, changed = Path(each["path"]), list[Path]()
        for candidate in dict.fromkeys(filter(_is_file_or_folder, _candidates(recorded, folder, given))):
            if checksummed(candidate, results).sha256 == each["sha256"]:
                places[recorded] = candidate
                break
            changed += [candidate] * (candidate.name == recorded.name)
        else:
            raise InputError(
                f"{changed[0]} is not the {role} of the recorded run: its checksum differs."
                if changed
                else f"{recorded}, the {role} of the recorded run, was not found; pass it with --inputs."
            )
    return places


def _is_file_or_folder(path: Path) -> bool:
    """A device or a pipe would be read without end."""
    return path.is_file() or path.is_dir()


def _candidates(recorded: Path, folder: Path, given: list[Path]) -> Iterator[Path]:
    yield from (each for each in given if each.is_file() or each.name == recorded.name)
    for each in filter(Path.is_dir, given):
        yield from sorted(path for path in each.rglob("*") if path.name == recorded.name)
    yield recorded
    # A study's folder may have been copied whole, with the results somewhere inside it.
    for base in (folder, *folder.parents[:2]):
        yield from (base.joinpath(*recorded.parts[first:]) for first in range(len(recorded.parts)))
    # A folder of inputs may have another name here.
    yield from (each for each in given if each.is_dir() and not recorded.suffix)


def _relocated(recorded: Mapping[str, Any], places: Mapping[Path, Path]) -> dict[str, Any]:
    def moved(value: Any) -> Any:
        if isinstance(value, list):
            return list(map(moved, value))
        return str(places.get(Path(value), value)) if isinstance(value, str) and value else value

    return {name: moved(value) for name, value in recorded.items() if name not in PLACE_OPTIONS}


def _command_line(repeated: Any, recorded: Mapping[str, Any], here: Mapping[str, Any]) -> list[str]:
    """A record may come from anyone, so it goes through the same parser as what a user types."""
    parameters = {each.name: each for each in repeated.params}
    if unknown := recorded.keys() - parameters.keys():
        raise InputError(f"This release's {repeated.name} has no option {listing(sorted(unknown))}.")
    words, positional = [], list[str]()
    for name, value in {**recorded, **here}.items():
        if value is None or (parameter := parameters.get(name)) is None:
            continue
        values = value if isinstance(value, list) else [value]
        if parameter.param_type_name == "argument":
            positional += map(str, values)
        elif parameter.is_flag:
            words += parameter.opts[:1] if value else parameter.secondary_opts[:1]
        else:
            words += [f"{parameter.opts[0]}={each}" for each in values]
    return [*words, "--", *positional]


def _versions(earlier: Mapping[str, str], later: Mapping[str, str]) -> str:
    changed = [
        f"{name} {earlier.get(name, 'unused')} then, {later.get(name, 'unused')} now"
        for name in {**earlier, **later}
        if earlier.get(name) != later.get(name)
    ]
    return f"These versions differ: {'; '.join(changed)}." if changed else "All versions are the same."
