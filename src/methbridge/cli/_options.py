"""Arguments that several commands take."""

import functools
import inspect
import json
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, fields, is_dataclass
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import methbridge as mb
from methbridge._runtime.errors import InputError
from methbridge._runtime.invocation import invoked
from methbridge.cli._cleaning import CellTypes, Clean, prepared, with_cell_types
from methbridge.cli._console import command, reserved, status


def option(metavar: str, explanation: str, *names: str) -> Any:
    return Option(*names, help=explanation, metavar=metavar)


Seed = Annotated[int, option("N", "Seeds the methods that draw random numbers.")]
Settings = Annotated[
    list[str] | None,
    option("NAME=VALUE", "An option of the method, such as lambda_c=0. May be repeated.", "--set"),
]
Folder = Annotated[Path, option("DIR", "The folder for the results.", "--out", "-o")]
Force = Annotated[bool, Option("--force", help="Replace an earlier result.")]
Scheduler = Annotated[str | None, option("ADDRESS", "Run on the Dask cluster that has this scheduler.")]
Threads = Annotated[int | None, option("N", "The number of cores to use. By default all.")]
JoinReplicates = Annotated[
    bool, Option(help="Count samples that their values show to be replicates as one subject.")
]
Condition = Annotated[str, option("COL", "The sheet's column of labels.")]
Subject = Annotated[str, option("COL", "The sheet's column of subjects, or 'none'.")]
Background = Annotated[
    Path | None,
    option(
        "DATA",
        "A cohort, such as blood, in which windows must be quiet too. One that needs options to be read "
        "goes through convert first.",
    ),
]
Covariates = Annotated[
    str, option("A,B", "Columns to adjust for. A:number or A:category sets how A is read.")
]


@dataclass(kw_only=True)
class Cohort:
    """The arguments of `mb.read`."""

    data: Annotated[
        list[Path],
        Argument(help="A table, a saved cohort, or a folder of per-sample files.", show_default=False),
    ]
    samples: Annotated[Path | None, option("SHEET", "The sample sheet, joined by id.")] = None
    missing_values: Annotated[
        list[str] | None, option("CODES", "The sheet's codes for no value, such as -9,999 or age=999.")
    ] = None
    annotation: Annotated[
        list[str] | None,
        option("ANNO", "A manifest, a table of sites, or an array such as 450k. May be repeated."),
    ] = None
    values: Annotated[str, option("KIND", "What the data hold: beta, m, percent or counts.")] = "beta"
    genes: Annotated[Path | None, option("GTF", "Gene models, as GTF, GFF3 or BED.")] = None
    genome: Annotated[str | None, option("BUILD", "The genome build, such as hg38.")] = None
    platform: Annotated[str | None, option("ARRAY", "27k, 450k, epic, epicv2 or msa.")] = None
    normalize: Annotated[
        str | None, option("NAME", "A normalisation, such as bmiq. IDATs get noob by default.")
    ] = None
    engine: Annotated[str, option("NAME", "What reads IDATs: native, r.minfi or r.champ.")] = "native"
    coverage: Annotated[Path | None, option("TABLE", "All reads, beside methylated reads or betas.")] = None
    min_depth: Annotated[int, option("N", "Values with fewer reads are missing.")] = 1
    merge_strands: Annotated[bool, Option(help="Add up a CpG's strands where the format has them.")] = True
    context: Annotated[str, option("NAME", "Which calls to read: CG, CHG, CHH, or CH for both.")] = "CG"
    modification: Annotated[str, option("NAME", "What the data measure: 5mC or 5hmC.")] = "5mC"
    r_object: Annotated[str | None, option("NAME", "Which object of an R file to read.")] = None
    on_disk: Annotated[
        bool | None,
        Option("--on-disk/--in-memory", help="Where the values stay. By default on disk from 512 MB."),
    ] = None

    def read(self, *, preview: bool = False) -> Any:
        codes = list[str]()
        for given in self.missing_values or []:
            column = ""
            for item in given.split(","):
                # In age=998,999 both codes are for age.
                named, sign, code = item.strip().rpartition("=")
                codes.append((column := named + sign or column) + code)
        options = {name: value for name, value in vars(self).items() if name != "data"}
        options["missing_values"] = codes
        with status(f"Reading {self.data[0]}"):
            return mb.read(self.data, preview=preview, **options)

    def inputs(self, **others: str | Path | None) -> dict[str, Path]:
        """The files and folders to protect and to record, by role. `others` are the command's own."""
        roles = ("data", "samples", "annotation", "genes", "coverage")
        given = {name: getattr(self, name) for name in roles} | others
        return {
            role if number == 1 else f"{role} {number}": Path(path).expanduser()
            for role, paths in given.items()
            for number, path in enumerate(paths if isinstance(paths, list) else [paths], 1)
            if path and Path(path).expanduser().exists()
        }


@dataclass(kw_only=True)
class Contrast:
    """The arguments that `mb.tl.select` and the other workflows share."""

    case: Annotated[str, option("LABEL", "The label of the cases.")]
    control: Annotated[str, option("LABEL", "The label of the controls.")]
    condition: Condition = "condition"
    subject: Subject = "subject"
    covariates: Covariates = ""
    join_replicates: JoinReplicates = True
    clean: Clean = True
    cell_types: CellTypes = None
    seed: Seed = 0

    def read(self, cohort: Cohort, regions: str | None = None) -> Any:
        return prepared(cohort.read(), clean=self.clean, cell_types=self.cell_types, regions=regions)

    def keywords(self) -> dict[str, Any]:
        given = {name: value for name, value in vars(self).items() if name != "cell_types"}
        covariates = with_cell_types(names(self.covariates), self.cell_types)
        return given | {"subject": column_or_none(self.subject), "covariates": covariates}


@dataclass(kw_only=True)
class Output:
    """Where a command's result folder goes, and what it is computed on."""

    out: Folder
    scheduler: Scheduler = None
    threads: Threads = None
    force: Force = False

    @contextmanager
    def reserved(self, names: Collection[str], inputs: Mapping[str, Path]) -> Iterator[dict[str, Any]]:
        """Run the command, and yield the arguments that every writer of `mb.report` takes."""
        with (
            command(self.out, self.scheduler, self.threads) as notes,
            reserved(self.out, names, inputs, force=self.force) as checksummed,
        ):
            yield {"folder": self.out, "inputs": checksummed, "notes": notes, "force": self.force}


def grouped(function: Callable[..., None]) -> Callable[..., None]:
    """Show typer the fields of each dataclass among a command's parameters, and call it with instances.

    The arguments go into the `run.json` of any result that it writes.
    """
    parameters = inspect.signature(function).parameters
    groups: dict[str, Any] = {
        name: each.annotation for name, each in parameters.items() if is_dataclass(each.annotation)
    }

    @functools.wraps(function)
    def flat(**given: Any) -> None:
        with invoked(function.__name__, given):
            for name, group in groups.items():
                given[name] = group(**{field.name: given.pop(field.name) for field in fields(group)})
            function(**given)

    flattened = [
        part.replace(kind=part.KEYWORD_ONLY)
        for name, each in parameters.items()
        for part in (inspect.signature(groups[name]).parameters.values() if name in groups else [each])
    ]
    flat.__annotations__ = {part.name: part.annotation for part in flattened}
    vars(flat)["__signature__"] = inspect.Signature(flattened)
    return flat


def read_plain(path: Path | None) -> Any:
    """A further cohort, which is read without options."""
    return path and Cohort(data=[path]).read()


def column_or_none(name: str) -> str | None:
    return None if name.lower() == "none" else name


def names(listed: str) -> list[str]:
    return [name.strip() for name in listed.split(",") if name.strip()]


def keywords(settings: list[str] | None, reserved: Collection[str] = ()) -> dict[str, Any]:
    """`NAME=VALUE` pairs. A value is a number, true, false or a JSON list if it reads as one, else text."""
    parsed = {}
    for setting in settings or []:
        name, equals, value = (part.strip() for part in setting.partition("="))
        if not equals:
            raise InputError(f"--set takes NAME=VALUE, not {setting!r}.")
        if name in ("method", "top_k", "folds", *reserved, *(field.name for field in fields(Contrast))):
            raise InputError(f"Give {name} as --{name.replace('_', '-')}, not with --set.")
        try:
            parsed[name] = json.loads(value.lower() if value.lower() in ("true", "false") else value)
        except json.JSONDecodeError:
            parsed[name] = value
    return parsed
