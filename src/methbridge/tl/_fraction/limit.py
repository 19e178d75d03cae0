"""`mb.tl.detection_limit`."""

from collections.abc import Callable, Collection, Sequence
from functools import partial
from itertools import cycle
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import special

from methbridge._runtime.arrays import Array, Index
from methbridge._runtime.errors import InputError, count, warn
from methbridge.cohort.marker_lists import stated
from methbridge.cohort.record import record_of
from methbridge.cohort.shared_sites import Readings
from methbridge.pp.cleaning import cleaned_copy
from methbridge.tl._assay.search import AssayOptions
from methbridge.tl._assay.windows import WindowReader, Windows
from methbridge.tl._dilution import FRACTIONS, Dilution, HeldOutTest, Sources
from methbridge.tl._fraction.cohorts import CONTROLS, FOLDS, TUMORS, Folds, read_groups, usable_samples
from methbridge.tl._fraction.estimator import Calibration, Estimator
from methbridge.tl._model.model import Model, load_model

Scores = Callable[[Readings, Index], Array]
_FEWEST_SUBJECTS = {TUMORS: 1, CONTROLS: 3}


def detection_limit(
    *,
    tumors: AnnData,
    controls: AnnData,
    depth: int,
    model: Model | str | Path | pd.DataFrame | None = None,
    fractions: Sequence[float] = FRACTIONS,
    specificity: float = 0.95,
    sensitivity: float = 0.95,
    n_mixtures: int = 200,
    condition: str = "condition",
    subject: str | None = "subject",
    clean: bool = True,
    seed: int = 0,
) -> pd.DataFrame:
    """Simulate how little tumour DNA a test would detect at a given depth.

    Reads of held-out tumours are mixed into reads of held-out controls. This is a simulation, without loss of
    molecules or PCR bias, so a real test will do worse.

    Parameters
    ----------
    tumors, controls
        The cohorts to mix, of array betas or read counts. For a test of plasma, the controls should be
        healthy plasmas. With a `model`, they should be other samples than those that it has learnt from.
    depth
        The reads at each site, region or window.
    model
        The test: what `mb.tl.train` returned for cases and controls, the path of such a model, or the table
        of `mb.tl.assay_markers` for its panel. By default it is the estimator of `mb.tl.tumor_fraction`,
        which is learnt anew without each fold of the samples.
    fractions
        The shares of tumour DNA to try. They are shares of the tumour samples' DNA, however pure that is.
    specificity
        The cut-offs are set for this specificity at this depth, on other controls than the one that is mixed.
    sensitivity
        The share of mixtures that must be detected at the limit.
    n_mixtures
        About how many mixtures to make for each fraction.
    condition, subject, clean
        As in `mb.tl.tumor_fraction`.
    seed
        Seeds the mixtures.

    Returns
    -------
    One row for each `fraction`, beginning with 0 for the false positives. `detection_rate` has a 95% interval
    from `low` to `high`. `rate_at_own_cutoffs` is the rate at the cut-offs that the model has from tissue.
    Every row has the `depth`, the `sensitivity` and the `limit` of detection, which is the fraction from
    which on the rate reaches that sensitivity, or missing if none does or if there are clearly more false
    positives than the specificity allows.

    See Also
    --------
    methbridge.pl.detection_limit : The plot of this table.

    Examples
    --------
    >>> adata = mb.datasets.blood_cohort(30)
    >>> tumors, controls = adata[:10].copy(), adata[10:]
    >>> tumors.X[:, :200] = 1 - tumors.X[:, :200]
    >>> rates = mb.tl.detection_limit(tumors=tumors, controls=controls, depth=30, fractions=[0.001, 0.1])
    >>> (rates["detection_rate"] > 0.9).tolist()
    [False, False, True]
    """
    dilution = Dilution(
        depth=depth,
        fractions=fractions,
        specificity=specificity,
        sensitivity=sensitivity,
        n_mixtures=n_mixtures,
        seed=seed,
    )
    cohorts = {TUMORS: tumors, CONTROLS: controls}
    if model is None:
        tests = _estimator_tests(
            cohorts, specificity, condition=condition, subject=subject, purity=1, clean=clean
        )
    else:
        cohorts = {name: cleaned_copy(each, clean, judges_missing=False) for name, each in cohorts.items()}
        readings, scores, seen = (_of_panel if isinstance(model, pd.DataFrame) else _of_model)(model, cohorts)
        sources = [_unseen(cohorts[name], name, readings[name], subject, seen) for name in cohorts]
        tests = _fixed_tests(sources[0], sources[1], scores)
    depths = np.concatenate([test.controls.readings.depths.ravel() for test in tests])
    if (own := np.median(depths[depths > 0])) < depth / 2:
        warn(
            f"The controls have a median depth of only {own:.0f}. Their own sampling noise stays in the "
            f"mixtures, so the limit is higher than {depth:,} real reads would give."
        )
    return dilution.run(tests)


def _estimator_tests(cohorts: dict[str, AnnData], specificity: float, **reading: Any) -> list[HeldOutTest]:
    """Each fold of controls is mixed with the tumours of its own fold, or if it has none, of another."""
    tumors, controls = read_groups(cohorts, **reading).values()
    folds = Folds.of(tumors, controls)
    with_tumors, with_controls = (np.unique(each).tolist() for each in (folds.tumors, folds.controls))
    others = cycle([fold for fold in with_tumors if fold not in with_controls] or with_tumors)
    pairs = [(fold if fold in with_tumors else next(others), fold) for fold in with_controls]
    estimator, tests = Estimator(tumors, controls, folds, map(frozenset, pairs)), []
    for pair in pairs:
        left_out = frozenset(pair)
        rows = np.flatnonzero(folds.tumors == pair[0]), np.flatnonzero(folds.controls == pair[1])
        readings = estimator.tumors_beside(rows[0], left_out), estimator.control_readings.take(rows[1])
        subjects = tumors.subjects.to_numpy()[rows[0]], controls.subjects.to_numpy()[rows[1]]
        scores = partial(_over_threshold, estimator, left_out, estimator.calibration(left_out), specificity)
        mixed = list(map(Sources, readings, subjects, rows))
        tests.append(HeldOutTest(mixed[0], mixed[1], scores))
    return tests


def _over_threshold(
    estimator: Estimator,
    left_out: frozenset[int],
    calibration: Calibration,
    specificity: float,
    mixtures: Readings,
    _: Index,
) -> Array:
    table = calibration.table(estimator.models[left_out].estimate(mixtures), specificity)
    return (table["estimate"] - table["threshold"]).to_numpy()[:, None]


def _of_panel(table: Any, cohorts: dict[str, AnnData]) -> tuple[dict[str, Readings], Scores, Collection[str]]:
    """Each cohort's readings, the scores of mixtures, and the samples that the test has learnt from."""
    if "panel_cutoff" not in table or (panel := table.dropna(subset="panel_cutoff")).empty:
        raise InputError("The table has no panel. Give what mb.tl.assay_markers returned, or a model.")
    options = AssayOptions.checked(direction=stated(panel, "direction") or "hyper")
    windows, cutoffs = Windows.from_table(panel), options.oriented(panel["panel_cutoff"].to_numpy(np.float64))
    readings = {name: WindowReader(adata).readings(windows) for name, adata in cohorts.items()}
    for name, own in readings.items():
        if len(lacking := panel.index[~own.depths.any(axis=0)]):
            raise InputError(f"The panel's window {lacking[0]} is not measured in {name}.")
    seen = dict[str, Any](record_of(table)).get("chosen_on", ())
    return readings, lambda mixtures, _: options.oriented(mixtures.with_gaps()) - cutoffs, seen


def _of_model(given: Any, cohorts: dict[str, AnnData]) -> tuple[dict[str, Readings], Scores, Collection[str]]:
    """As `_of_panel`. A model that reads the sheet gets the row of each mixture's control."""
    model = given if isinstance(given, Model) else load_model(given)
    if len(model.labels) != 2:
        raise InputError("A limit of detection needs a model of cases against controls.")
    readings = {}
    for name, adata in cohorts.items():
        betas = model.panel.betas(model.panel.prepared(adata))
        # In a mixture only the training means stand in for missing markers.
        model.panel.require(betas, min(model.run["max_missing"], 0.5))
        readings[name] = Readings(np.nan_to_num(betas), np.where(np.isnan(betas), 0, np.inf))

    def scores(mixtures: Readings, rows: Index) -> Array:
        inputs = model.panel.inputs(mixtures.with_gaps(), cohorts[CONTROLS].obs.iloc[rows])
        log_odds = np.diff(np.log(model.probabilities(inputs).clip(1e-300)), axis=1)
        return log_odds - special.logit(model.calibration.threshold)

    return readings, scores, () if model.held_out is None else list(model.held_out.index)


def _unseen(
    adata: AnnData, name: str, readings: Readings, subject: str | None, seen: Collection[str]
) -> Sources:
    """The usable samples, without the subjects that the test has learnt from if enough others remain."""
    rows, subjects = usable_samples(adata.obs, name, subject)
    sources = Sources(readings.take(rows), subjects.to_numpy(), rows)
    is_new = ~subjects.isin(subjects[subjects.index.isin(seen)]).to_numpy()
    if subjects.nunique() < _FEWEST_SUBJECTS[name]:
        raise InputError(f"There must be at least {_FEWEST_SUBJECTS[name]} subjects among {name}.")
    if subjects[is_new].nunique() < _FEWEST_SUBJECTS[name]:
        warn(
            f"The test has learnt from {name} that are mixed, which flatters its limit. Give it new samples."
        )
        return sources
    if not is_new.all():
        warn(f"Left out of {name}: {count((~is_new).sum(), 'sample')} whose subject the test has seen.")
    return sources.take(is_new)


def _fixed_tests(tumors: Sources, controls: Sources, scores: Scores) -> list[HeldOutTest]:
    """The cut-offs for each fold of controls come from the others."""
    folds = pd.factorize(controls.subjects)[0] % FOLDS
    return [
        HeldOutTest(tumors, controls.take(folds == fold), scores, controls.take(folds != fold))
        for fold in np.unique(folds)
    ]
