"""Arguments that several commands take."""

import json
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from methbridge.core.errors import InputError

Data = Annotated[Path, Argument(help="A beta table or an .h5ad file.", show_default=False)]
Samples = Annotated[Path | None, Option(help="The sample sheet, joined by id.", metavar="SHEET")]
Annotation = Annotated[
    Path | None, Option(help="A table of site ids with chrom, pos and gene.", metavar="TABLE")
]
Values = Annotated[str, Option(help="What the data hold: beta, m or percent.", metavar="KIND")]
Case = Annotated[str, Option(help="The label of the cases.", metavar="LABEL")]
Control = Annotated[str, Option(help="The label of the controls.", metavar="LABEL")]
Condition = Annotated[str, Option(help="The sheet's column of labels.", metavar="COL")]
Subject = Annotated[str, Option(help="The sheet's column of subjects, or 'none'.", metavar="COL")]
Covariates = Annotated[str, Option(help="Columns to adjust for.", metavar="A,B", show_default=False)]
Seed = Annotated[int, Option(help="Seeds the methods that draw random numbers.", metavar="N")]
Settings = Annotated[
    list[str] | None,
    Option(
        "--set", help="An option of the method, such as lambda_c=0. May be repeated.", metavar="NAME=VALUE"
    ),
]
Folder = Annotated[Path, Option("--out", "-o", help="The folder for the results.", metavar="DIR")]
Force = Annotated[bool, Option("--force", help="Replace an earlier result.")]


def names(listed: str) -> list[str]:
    return [name.strip() for name in listed.split(",") if name.strip()]


def keywords(settings: list[str] | None) -> dict[str, Any]:
    """`NAME=VALUE` pairs. A value is a number, true, false or a JSON list if it reads as one, else text."""
    parsed = {}
    for setting in settings or []:
        name, equals, value = (part.strip() for part in setting.partition("="))
        if not equals:
            raise InputError(f"--set takes NAME=VALUE, not {setting!r}.")
        if name in ("method", "case", "control", "condition", "subject", "covariates", "seed"):
            raise InputError(f"Give {name} as --{name}, not with --set.")
        try:
            parsed[name] = json.loads(value.lower() if value.lower() in ("true", "false") else value)
        except json.JSONDecodeError:
            parsed[name] = value
    return parsed
