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


_MARKS = {
    "uses_labels": "It used the labels.",
    "cohort_wide": "A sample's values now depend on the other samples.",
}


def _described(step: dict[str, Any]) -> str:
    """A recorded step in words, without the parameters that were not set."""

    def text(value: Any) -> str:
        if isinstance(value, dict):
            value = [f"{name} ({text(item)})" for name, item in value.items()]
        if isinstance(value, list):
            return ", ".join(map(str, value[:12])) + (
                f" and {len(value) - 12:,} more" if len(value) > 12 else ""
            )
        return _shown(value, "," if type(value) is int else "")

    told = {
        name: value
        for name, value in step.items()
        if name not in ("step", *_MARKS) and value not in (None, {}, [])
    }
    parts = [f"{name.replace('_', ' ').capitalize()}: {text(value)}." for name, value in told.items()]
    return " ".join([*parts, *(words for mark, words in _MARKS.items() if step.get(mark))])


def write_page(template: str, path: Path, **content: Any) -> None:
    environment = Environment(
        loader=PackageLoader("methbridge.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(shown=_shown, described=_described)
    path.write_text(environment.get_template(template).render(**content), encoding="utf-8")


def picture(plot: Callable[..., object], *arguments: Any, size: tuple[float, float], **options: Any) -> str:
    """One of the `mb.pl` plots as a data URL. It needs no display and leaves pyplot alone."""
    figure = Figure(figsize=size, layout="constrained")
    plot(*arguments, ax=figure.subplots(), **options)
    png = io.BytesIO()
    figure.savefig(png, format="png", dpi=150)
    return "data:image/png;base64," + base64.b64encode(png.getvalue()).decode()
