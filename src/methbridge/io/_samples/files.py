"""The files of a cohort that has some for each sample."""

from dataclasses import dataclass, replace
from pathlib import Path

from methbridge._runtime.errors import InputError
from methbridge._runtime.results import recorded_outputs
from methbridge._runtime.staging import RECORD

MAX_FILES = 200_000


@dataclass(frozen=True)
class SampleFiles:
    """`spare` are the sample's files that hold other calls, or the same ones in a poorer format."""

    name: str
    paths: tuple[Path, ...]
    spare: tuple[Path, ...] = ()


def named_by_folder(samples: list[SampleFiles]) -> list[SampleFiles]:
    """Where a pipeline gives every sample's file the same name, its folder names the sample."""
    names, folders = {each.name for each in samples}, {each.paths[0].parent.name for each in samples}
    if len(names) == 1 < len(folders):
        return [replace(sample, name=sample.paths[0].parent.name) for sample in samples]
    return samples


def files_under(paths: list[Path]) -> list[Path]:
    """The files named, and those in the folders named. Hidden ones and our own results are passed over."""
    files = []
    for path in paths:
        if not path.exists():
            raise InputError(f"{path} does not exist.")
        for file in path.rglob("[!.]*") if path.is_dir() else [path]:
            if file.is_file() and not any(part.startswith(".") for part in file.relative_to(path).parts):
                files.append(file)
            if len(files) > MAX_FILES:
                raise InputError(f"{path} holds over {MAX_FILES:,} files, which is too many for one cohort.")
    ours = {
        record.parent / name
        for record in files
        if record.name == RECORD
        for name in recorded_outputs(record.parent)
    }.difference(paths)
    return sorted({file for file in files if not ours or ours.isdisjoint((file, *file.parents))})
