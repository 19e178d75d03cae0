"""Cross-validated figures of ranked windows.

A window is the best of thousands partly by luck, so the samples that chose it flatter it, even if its cut-off
is cross-validated. Each fold therefore repeats the whole search. What the folds' windows lose in their test
samples measures that luck, and a window's own figures are lowered by the loss of those that looked like it.
"""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import special

from methbridge._runtime.arrays import Array, Index
from methbridge.cohort.shared_sites import Readings
from methbridge.stats.metrics import rate_interval
from methbridge.study.design import Design
from methbridge.study.study import Study
from methbridge.tl._assay.levels import Negatives, subject_weights, weighted_means
from methbridge.tl._assay.search import RankedWindows, WindowSearch, joint_cutoffs
from methbridge.tl._dilution import HeldOutTest, Sources
from methbridge.tl._held_out.fold import Split, map_splits

RATES = [f"{rate}{part}" for rate in ("sensitivity", "specificity") for part in ("", "_low", "_high")]
# A window recurs in a fold if it overlaps one of so many best, or of twice its rank if that is more.
_NEAR_THE_TOP = 10
# Windows look alike if these figures differ by about so much or less.
_LOOKS, _BANDWIDTH = ["score", "apparent_sensitivity"], 0.1


class HeldOutFigures(NamedTuple):
    """The `RATES` and `stability` of windows, the `RATES` of the panel as it grows, and the folds' panels."""

    windows: pd.DataFrame
    panel: pd.DataFrame
    tests: list[HeldOutTest]


class _Fold(NamedTuple):
    """A search of the training samples, and all samples' readings in its windows."""

    split: Split
    ranked: RankedWindows
    readings: Readings


def held_out_figures(
    search: WindowSearch, study: Study, splits: list[Split], ranked: RankedWindows, shown: Index
) -> HeldOutFigures:
    task, design = partial(_search_fold, search, study), study.design
    folds = map_splits(task, study.matrix, splits, "Cross-validating", most_at_once=len(splits))
    values, looks = search.values(search.readings(study, ranked.spans)), ranked.figures[_LOOKS].to_numpy()
    n_members = len(ranked.panel)

    own_calls, in_training, in_test, specificities = [], [], [], []
    for split, found, readings in folds:
        own_calls.append(_calls_at_new_cutoffs(search, ranked, values, design, split))
        calls = _calls(
            search.values(readings), found.figures["cutoff"], found.panel, found.panel_cutoffs, n_members
        )
        alike = partial(_among_alike, looks[shown], found.figures[_LOOKS].to_numpy())
        in_training.append(alike(_rate(calls[split.train], design, split.train, True)))
        in_test.append(alike(_rate(calls[split.test], design, split.test, True)))
        specificities.append(alike(_rate(calls[split.test], design, split.test, False)))

    tested, held_out = np.concatenate([split.test for split in splits]), np.vstack(own_calls)
    own_specificity = _rate(held_out, design, tested, False)
    flattery = _among_alike(looks[shown], looks, own_specificity) - _over_folds(
        specificities, design, splits, False
    )
    columns = np.append(shown, len(looks) + np.arange(n_members))
    apparent = _calls(values, ranked.figures["cutoff"], ranked.panel, ranked.panel_cutoffs, n_members)
    apparent, everyone = apparent[:, columns], np.arange(len(values))
    before, after = (_over_folds(each, design, splits, True) for each in (in_training, in_test))
    loss = _rate(apparent, design, everyone, True) * (before - after) / np.maximum(before, 1e-9)
    rates = np.hstack(
        [
            _lowered(apparent, design, everyone, True, loss),
            _lowered(held_out[:, columns], design, tested, False, flattery),
        ]
    )
    windows, panel = (pd.DataFrame(part, columns=RATES) for part in np.split(rates, [len(shown)]))
    stability = np.mean([_recurs(ranked.spans[:, shown], shown, fold.ranked.spans) for fold in folds], axis=0)
    tests = [
        _panel_test(search, design, fold) for fold in folds if len(set(design.classes[fold.split.test])) == 2
    ]
    return HeldOutFigures(windows.assign(stability=stability), panel, tests)


def _search_fold(search: WindowSearch, study: Study, split: Split) -> _Fold:
    ranked = search.rank(study.take_rows(split.train))
    return _Fold(split, ranked, search.readings(study, ranked.spans))


def _calls(values: NDArray[Any], cutoffs: Any, panel: Index, panel_cutoffs: Array, n_members: int) -> Array:
    """Samples by windows, and then by sizes of the panel: 1 for positive, 0 for negative, or NaN."""
    growing = np.fmax.accumulate(np.heaviside(values[:, panel] - panel_cutoffs, 0), axis=1)
    sizes = np.minimum(np.arange(n_members), len(panel) - 1)
    return np.hstack([np.heaviside(values - np.asarray(cutoffs), 0), growing[:, sizes]])


def _calls_at_new_cutoffs(
    search: WindowSearch, ranked: RankedWindows, values: NDArray[Any], design: Design, split: Split
) -> Array:
    """The test samples in the whole cohort's windows, with cut-offs that the training samples set."""
    controls = split.train[~design.is_case[split.train]]
    groups = ranked.negatives | {
        "control": Negatives(values[controls], subject_weights(design.subjects[controls]))
    }
    members = {name: group.take(ranked.panel) for name, group in groups.items()}
    cutoffs = joint_cutoffs(groups, search.options.specificity)
    strict = joint_cutoffs(members, search.options.member_specificity)
    return _calls(values[split.test], cutoffs, ranked.panel, strict, len(ranked.panel))


def _rate(calls: Array, design: Design, rows: Index, of_cases: bool) -> Array:
    """The share of right calls among the cases or the controls. `rows` are the samples of `calls`."""
    own = design.is_case[rows] == of_cases
    return weighted_means(
        calls[own] if of_cases else 1 - calls[own], subject_weights(design.subjects[rows[own]])
    )


def _among_alike(looks: Array, other_looks: Array, figures: Array) -> Array:
    """For each window, the mean figure of the others that look like it. Then the panel's, as they are."""
    distances = np.square((looks[:, None] - np.nan_to_num(other_looks)) / _BANDWIDTH).sum(axis=2)
    weights, (of_windows, of_panel) = (
        special.softmax(-distances / 2, axis=1),
        np.split(figures, [len(other_looks)]),
    )
    with np.errstate(invalid="ignore"):
        return np.append(weights @ np.nan_to_num(of_windows) / (weights @ ~np.isnan(of_windows)), of_panel)


def _over_folds(figures: list[Array], design: Design, splits: list[Split], of_cases: bool) -> Array:
    sizes = [len(set(design.subjects[test[design.is_case[test] == of_cases]])) for _, test in splits]
    return weighted_means(np.array(figures), np.array(sizes, dtype=np.float64))


def _lowered(calls: Array, design: Design, rows: Index, of_cases: bool, excess: Array) -> Array:
    """Each column's rate less its `excess` in whole points, and an interval for an excess from 0 to that."""
    rates = np.full((calls.shape[1], 3), np.nan)
    for column, called in enumerate(calls.T):
        if (counted := (design.is_case[rows] == of_cases) & ~np.isnan(called)).any():
            hits, subjects = called[counted] == of_cases, design.subjects[rows[counted]]
            weights = subject_weights(subjects)
            rates[column] = np.average(hits, weights=weights), *rate_interval(hits, subjects, weights)
    rates[:, :2] -= excess.clip(0).round(2)[:, None]
    return rates.clip(0)


def _recurs(own: Index, ranks: Index, fold_spans: Index) -> Array:
    overlaps = (own[0, :, None] < fold_spans[1]) & (fold_spans[0] < own[1, :, None])
    is_near = np.arange(fold_spans.shape[1]) < np.maximum(2 * (ranks[:, None] + 1), _NEAR_THE_TOP)
    return (overlaps & is_near).any(axis=1)


def _panel_test(search: WindowSearch, design: Design, fold: _Fold) -> HeldOutTest:
    (train, test), is_case = fold.split, design.is_case
    sources = Sources(
        fold.readings.take(slice(None), fold.ranked.panel), design.subjects, np.arange(len(is_case))
    )
    return HeldOutTest(
        tumors=sources.take(test[is_case[test]]),
        controls=sources.take(test[~is_case[test]]),
        scores=lambda mixtures, _: search.options.oriented(mixtures.with_gaps()) - fold.ranked.panel_cutoffs,
        blanks=sources.take(train[~is_case[train]]),
    )
