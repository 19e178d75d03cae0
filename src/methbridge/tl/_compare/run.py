"""Running selectors on a whole cohort and on each split, and gathering what they give."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from methbridge._runtime.errors import MethbridgeError, RUnavailableError, count, quiet, warn
from methbridge._runtime.progress import progress
from methbridge.pp.studies import study_record
from methbridge.select import Selector
from methbridge.study.equal_depth import THINNED
from methbridge.tl._analysis import Analysis
from methbridge.tl._compare import statistics
from methbridge.tl._compare.judging import METRICS, Plan, score_records
from methbridge.tl._compare.result import Comparison
from methbridge.tl._held_out.fold import Experiment, FoldResult, Split, result_or_raise, run_fold, run_folds

OK = "ok"
_KEYS = ["method", "split", "draw", "classifier", "k"]


@dataclass(kw_only=True, eq=False)
class ComparisonRun:
    """A method that fails goes into `failures`, and gets no figure from the splits that it did finish."""

    adata: AnnData
    experiment: Experiment
    plan: Plan | None
    top_k: int
    seed: int
    # Whether each fit to the whole cohort runs alone, so that its time is its own, or else beside the folds.
    times_methods: bool = True
    wholes: dict[str, FoldResult] = field(default_factory=dict)
    failures: dict[str, Exception] = field(default_factory=dict)

    def run(self, selectors: dict[str, Selector], *, truth: str | None, **settings: Any) -> Comparison:
        for name, selector in selectors.items():
            try:
                selector.check_study(self.experiment.study)
            except Exception as error:
                self.failures[name] = error
        usable = {name: each for name, each in selectors.items() if name not in self.failures}
        parts = self._fit(usable) if usable else []

        if self.experiment.selected_only and not any(each.panel.markers for each in self.wholes.values()):
            self.plan = None

        study = self.experiment.study
        analyses = {
            name: Analysis(self.adata, study, selectors[name], whole.rankings[0], self.seed, name)
            for name, whole in self.wholes.items()
        }
        _warn_once(analyses, prefixed=len(selectors) > 1)
        run = {**study_record(self.adata, study), "seed": self.seed, "top_k": self.top_k, **settings}
        run["design"] = self.plan.description if self.plan else "no samples held out"
        run["r_versions"] = {k: v for each in analyses.values() for k, v in each.fit.versions.items()}
        result = Comparison(
            summary=pd.DataFrame(index=pd.Index(list(selectors), name="method")),
            curves=pd.DataFrame(),
            scores=pd.DataFrame(columns=[*_KEYS, *METRICS, "weight"]),
            tests=pd.DataFrame(),
            markers={name: each.markers() for name, each in analyses.items()},
            run=run,
        )
        if self.plan is not None:
            self._sum_up(result, self.plan, parts)
        self._describe_fits(result, analyses, truth)
        status = [_status(self.failures[name]) if name in self.failures else OK for name in selectors]
        result.summary.insert(0, "status", status)
        return result

    def _fit(self, selectors: dict[str, Selector]) -> list[dict[str, FoldResult | Exception]]:
        """The results of the splits. Those of the whole cohort go into `wholes`."""
        experiment, splits = self.experiment, self.plan.splits if self.plan else []
        test = self.plan.tested if self.plan and self.plan.halves else np.empty(0, np.intp)
        whole, doing = Split(experiment.everyone, test), "Judging on held-out samples"
        # The parts come first, so that the tables of the whole are not in memory beside them.
        if splits and not self.times_methods:
            *parts, outcomes = run_folds(experiment, selectors, [*splits, whole], doing)
        else:
            outcomes, parts = {}, run_folds(experiment, selectors, splits, doing)
            for name, selector in selectors.items():
                with progress(f"Ranking with {name}"):
                    outcomes |= run_fold(experiment, {name: selector}, whole)
        for name, outcome in outcomes.items():
            if isinstance(outcome, Exception):
                self.failures[name] = outcome
            else:
                self.wholes[name] = outcome
        return parts

    def _sum_up(self, result: Comparison, plan: Plan, parts: list[dict[str, FoldResult | Exception]]) -> None:
        records, stable, samples = [], {}, self.experiment.test_samples
        result.run["judged"] = f"the top {count(self.top_k, 'site')}"
        result.run["selected_only"] = self.experiment.selected_only
        if self.experiment.samples.depth_differs or samples.depth_differs:
            warn(THINNED)
        for name, whole in self.wholes.items():
            if errors := [error for each in parts if isinstance(error := each[name], Exception)]:
                self.failures[name] = errors[0]
                continue
            folds = [result_or_raise(each[name]) for each in parts]
            judged = (
                [score_records(whole, plan.tested, plan.halves, samples)]
                if plan.halves
                else [
                    score_records(fold, test, [test], samples)
                    for fold, (_, test) in zip(folds, plan.splits, strict=True)
                ]
            )
            records += [{"method": name, "split": n, **row} for n, rows in enumerate(judged) for row in rows]
            stable[name] = statistics.stability([fold.panel.markers[: self.top_k] for fold in folds])
            if self.experiment.selected_only:
                result.run["judged"] = _selected_sites(folds, self.top_k)
            if unconverged := sum(not fold.rankings[0].converged for fold in folds):
                warn(f"{name} did not converge in {unconverged} of {len(folds)} splits.")
        if not records:
            result.summary["auroc"] = np.nan
            return
        result.scores = pd.DataFrame(records)
        result.curves = statistics.curves(result.scores, plan, samples)
        result.tests = statistics.paired_tests(result.scores[result.scores["k"] == self.top_k], plan.overlap)
        at_top = result.curves.xs(self.top_k, level="k")
        columns = [at_top.xs("svm", level="classifier")[["auroc", "auroc_low", "auroc_high", *METRICS[1:]]]]
        result.run["adjusted_for"] = list(samples.design.covariate_names)
        result.run["covariates_auroc"] = alone = samples.auroc_of_covariates(self.seed)
        if alone is not None:
            columns[0].insert(3, "covariates_auroc", alone)
        if "random_forest" in self.experiment.classifiers:
            columns.append(at_top.xs("random_forest", level="classifier")[list(METRICS)].add_prefix("rf_"))
        result.summary = result.summary.join(pd.concat(columns, axis=1)).assign(stability=pd.Series(stable))

    def _describe_fits(self, result: Comparison, analyses: dict[str, Analysis], truth: str | None) -> None:
        rows, shared, design = {}, result.overlap / self.top_k, self.experiment.study.design
        for name, analysis in analyses.items():
            fit = analysis.fit
            rows[name] = {
                **({"overlap": shared[name].drop(name).mean()} if len(shared) > 1 else {}),
                "selected": fit.n_selected,
                "seconds": fit.seconds,
                **(statistics.against_truth(result.markers[name], self.adata.var, truth) if truth else {}),
            }
            if (regions := analysis.regions()) is not None:
                result.regions[name] = regions
            if fit.embeddings is not None:
                table = pd.DataFrame(
                    fit.embeddings, design.table.index, ["start_x", "start_y", "end_x", "end_y"]
                )
                result.embeddings[name] = table.assign(is_case=design.is_case, subject=design.subjects)
        described = pd.DataFrame.from_dict(rows, "index")
        result.summary = result.summary.join(described.astype({"selected": "Int64"}) if rows else described)


def _selected_sites(folds: list[FoldResult], top_k: int) -> str:
    """What the folds have judged, as a phrase."""
    sizes = [min(len(fold.panel.markers), top_k) for fold in folds]
    if min(sizes) == top_k:
        return f"the best {top_k} of the sites that each fold selected"
    span = f"{min(sizes)} to {max(sizes)}" if min(sizes) < max(sizes) else min(sizes)
    empty = f"; {count(sizes.count(0), 'fold')} without any counted as chance" if 0 in sizes else ""
    return f"the sites that each fold selected ({span}{empty})"


def _warn_once(analyses: dict[str, Analysis], *, prefixed: bool) -> None:
    notes = dict[str, list[str]]()
    for name, analysis in analyses.items():
        with quiet() as messages:
            analysis.warn()
        for message in messages:
            notes.setdefault(message, []).append(name)
    for message, methods in notes.items():
        warn(f"{', '.join(methods)}: {message}" if prefixed and len(methods) < len(analyses) else message)


def _status(error: Exception) -> str:
    cause = " ".join(str(error).split())
    if isinstance(error, RUnavailableError | ImportError):
        return f"not installed: {cause}"
    return (
        f"failed: {cause}"
        if isinstance(error, MethbridgeError)
        else f"failed: {type(error).__name__}: {cause}"
    )
