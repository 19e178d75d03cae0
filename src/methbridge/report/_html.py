"""Self-contained pages, in which users' text stays text."""

import base64
import io
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.figure import Figure


def _shown(value: Any, spec: str = "") -> str:
    if not pd.api.types.is_scalar(value):
        return str(value)
    if pd.isna(value):
        return "–"
    return format(value, spec or (".4g" if isinstance(value, float) else ""))


def write_page(template: str, path: Path, **content: Any) -> None:
    environment = Environment(
        loader=PackageLoader("methbridge.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["shown"] = _shown
    path.write_text(environment.get_template(template).render(**content), encoding="utf-8")


def picture(plot: Callable[..., object], *arguments: Any, size: tuple[float, float], **options: Any) -> str:
    """One of the `mb.pl` plots as a data URL. It needs no display and leaves pyplot alone."""
    figure = Figure(figsize=size, layout="constrained")
    plot(*arguments, ax=figure.subplots(), **options)
    png = io.BytesIO()
    figure.savefig(png, format="png", dpi=150)
    return "data:image/png;base64," + base64.b64encode(png.getvalue()).decode()
