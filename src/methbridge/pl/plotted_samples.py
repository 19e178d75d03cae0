"""The samples behind a marker table, and the groups, trait or survival that a plot sets them against."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from itertools import chain
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import NDArray

from methbridge._runtime.arrays import Index
from methbridge._runtime.errors import InputError
from methbridge.cohort.contract import check_cohort
from methbridge.cohort.marker_lists import stated, stated_contrast
from methbridge.cohort.names import find_column
from methbridge.cohort.quality import failure_causes
from methbridge.cohort.record import Record, record_of
from methbridge.matrix.blocks import MatrixView
from methbridge.pl._style import group_colours
from methbridge.pp.studies import Undetected
from methbridge.study.columns import (
    SUBJECT,
    as_text,
    plotted_values,
    require_column,
    subject_codes,
    subject_ids,
)
from methbridge.study.group_samples import match_labels
from methbridge.study.levels import as_factor
from methbridge.study.outcome_samples import other_tissues
from methbridge.study.survival import survival_outcome

By = str | Sequence[Any] | None
_MOST_GROUPS = 40


@dataclass(frozen=True, kw_only=True)
class PlottedSamples:
    """Every array has an entry for each of `rows`, the samples' positions in `cohort`.

    Attributes
    ----------
    groups, labels, grouped_by
        Each sample's place in `labels`, which is empty if there are no groups, and the sheet's name for them.
    subjects
        A code that the samples of one subject share.
    trait, survival
        The numbers that were tested, or the times and events.
    is_curve
        Whether the trait's effect is not taken to be a straight line.
    is_case_control
        Whether the labels are known to be the table's control and case, in this order.
    masks_undetected
        Whether the analysis has taken values that fail a detection test for missing.
    """

    cohort: AnnData
    rows: Index
    groups: Index
    subjects: Index
    labels: tuple[str, ...] = ()
    grouped_by: str = ""
    trait: pd.Series | None = None
    survival: pd.DataFrame | None = None
    is_curve: bool = False
    is_case_control: bool = False
    masks_undetected: bool = False

    @property
    def kind(self) -> Literal["groups", "trait", "survival"]:
        return "survival" if self.survival is not None else "groups" if self.trait is None else "trait"

    @property
    def colours(self) -> list[str]:
        return group_colours(max(len(self.labels), 1))

    @property
    def pairs(self) -> Index:
        """With two groups, a row for every two samples of one subject that are in both."""
        table = pd.DataFrame({"subject": self.subjects, "at": np.arange(len(self.rows))})
        first, second = (table[(self.groups == number) & (len(self.labels) == 2)] for number in (0, 1))
        return first.merge(second, on="subject")[["at_x", "at_y"]].to_numpy()

    def betas(self, columns: Index) -> NDArray[Any]:
        betas = MatrixView.of(self.cohort).take_sites(columns)
        is_undetected = self.masks_undetected and Undetected(self.cohort).at(columns)
        return np.where(is_undetected, np.nan, betas)[self.rows]

    def at_most(self, number: int) -> "PlottedSamples":
        """A random draw in which small groups stay whole, and every group prefers the same subjects."""
        if len(self.rows) <= number:
            return self
        draw = pd.Series(np.random.default_rng(0).random(self.subjects.max() + 1)[self.subjects])
        kept = np.sort(np.argsort(draw.groupby(self.groups).rank().to_numpy(), kind="stable")[:number])
        tables = {name: getattr(self, name) for name in ("trait", "survival")}
        return replace(
            self,
            **{name: getattr(self, name)[kept] for name in ("rows", "groups", "subjects")},
            **{name: table.iloc[kept] for name, table in tables.items() if table is not None},
        )


def plotted_samples(adata: AnnData, markers: pd.DataFrame, by: By = None) -> PlottedSamples:
    """Against what `by` names, or else against what the table says was tested.

    The samples and values that the table's record has left out are not shown.
    """
    check_cohort(adata)
    obs, run = adata.obs, record_of(markers)
    names, labels, survival = _tested(obs, markers) if by is None else _named(obs, by)
    factors, outcome = {}, dict[str, Any]()
    for name in names:
        # Numbers are groups if the study has compared them as such.
        if (labels and len(names) == 1) or not pd.api.types.is_numeric_dtype(
            values := plotted_values(obs[name], is_tested=by is None)
        ):
            factors[str(name)] = as_factor(obs[name])
        else:
            outcome.setdefault("trait", values.rename(name))
    subject = (wanted := run.get("subject", SUBJECT)) and find_column(obs.columns, wanted)
    subjects = subject_ids(obs[subject]) if subject else pd.Series(None, obs.index, object)
    if survival:
        times = survival_outcome(obs, survival)
        outcome["survival"] = times.where(other_tissues(obs, times, subjects).isna(), axis=0)
    groups, labels = _groups([*factors.values()], labels) if factors else (np.zeros(len(obs), np.intp), ())
    if len(labels) > _MOST_GROUPS:
        if by is not None:
            raise InputError(
                f"Column {by!r} has {len(labels):,} groups; a plot shows {_MOST_GROUPS} at most."
            )
        groups, labels = np.zeros_like(groups), ()

    shown = (groups >= 0) & ~_is_left_out(obs, run, only_failures=by is not None)
    for table in outcome.values():
        shown &= pd.DataFrame(table).notna().all(axis=1).to_numpy()
    if not len(rows := np.flatnonzero(shown)):
        raise InputError("No sample that passes the quality checks has a value to plot against.")
    return PlottedSamples(
        cohort=adata,
        rows=rows,
        groups=groups[rows],
        subjects=subject_codes(obs.index[rows], subjects.iloc[rows]),
        labels=labels,
        grouped_by=":".join(factors),
        is_curve=by is None and not factors and "effect" not in markers,
        is_case_control=stated_contrast(markers) == " vs ".join(labels[::-1]),
        masks_undetected=run.get("cleaning") is not None,
        **{name: table.iloc[rows] for name, table in outcome.items()},
    )


class _Against(NamedTuple):
    """Columns of the sheet, the labels of their groups if those are known, and what `survival=` takes."""

    names: list[str]
    labels: tuple[str, ...] = ()
    survival: Sequence[Any] | None = None


def _named(obs: pd.DataFrame, by: str | Sequence[Any]) -> _Against:
    return _Against([require_column(obs, by, "by")]) if isinstance(by, str) else _Against([], (), by)


def _tested(obs: pd.DataFrame, markers: pd.DataFrame) -> _Against:
    """A table that does not tell, such as another program's, is shown by the column `condition`."""
    if "variables" in (run := record_of(markers)):
        names = [require_column(obs, name, "by") for name in run["variables"]]
        return _Against(names, tuple(run["labels"]), run["specification"]["survival"])
    if "hazard_ratio" in markers or not (
        name := find_column(obs.columns, stated(markers, "variable") or "condition")
    ):
        return _Against([])
    # A label may itself hold " vs ".
    contrast, given = stated_contrast(markers) or "", as_text(obs[name])
    sides = ((contrast[at.end() :], contrast[: at.start()]) for at in re.finditer(" vs ", contrast))
    return _Against(
        [name],
        next(
            (pair for pair in sides if len(set(pair)) == 2 and {0, 1} <= set(match_labels(given, pair))), ()
        ),
    )


def _groups(factors: list[pd.Series], labels: tuple[str, ...]) -> tuple[Index, tuple[str, ...]]:
    """Each sample's place among the labels, or -1. Several factors' levels are joined by colons."""
    joined = reduce(lambda first, second: first.astype(object) + ":" + second.astype(object), factors)
    labels = labels or tuple(as_factor(joined).cat.categories)
    return match_labels(as_text(joined), labels), labels


def _is_left_out(obs: pd.DataFrame, run: Record, *, only_failures: bool) -> NDArray[np.bool_]:
    """Without a record, the cohort's own marks tell which samples have failed."""
    if "left_out" not in run:
        return failure_causes(obs).notna().to_numpy()
    failed = [row["sample"] for row in (run["sample_checks"] or {}).get("samples", []) if row["failed"]]
    return obs.index.isin(failed if only_failures else [*chain(*run["left_out"].values())])
