"""Running selectors on a whole cohort and on each split, and gathering what they give."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from methbridge.core.arrays import Index
from methbridge.core.contract import KEY
from methbridge.core.errors import MethbridgeError, RUnavailableError, quiet, warn
from methbridge.core.parallel import parallel_map
from methbridge.core.progress import progress
from methbridge.core.study import Study
from methbridge.select import Problem, Selector
from methbridge.tl._compare import statistics
from methbridge.tl._compare.checkpoint import Checkpoints, Fit
from methbridge.tl._compare.methods import method_of
from methbridge.tl._compare.panels import METRICS, judge, stability
from methbridge.tl._compare.plan import Plan, Split
from methbridge.tl._compare.result import Comparison
from methbridge.tl._held_out import training_part
from methbridge.tl._select import marker_table

OK = "ok"
_SIZES = (1, 2, 3, 5, 10, 15, 25, 50)
_KEYS = ["method", "split", "draw", "classifier", "k"]
# By method: its best sites in a split, its scores there and its warnings, or else why it failed.
Outcomes = dict[str, tuple[Index | None, list[dict[str, Any]], list[str]] | Exception]


@dataclass(kw_only=True, eq=False)
class Engine:
    """A method that fails goes into `failures`, and gets no figure from the splits that it did finish."""

    adata: AnnData
    study: Study
    problem: Problem
    checkpoints: Checkpoints
    seed: int
    fits: dict[str, Fit] = field(default_factory=dict)
    failures: dict[str, Exception] = field(default_factory=dict)

    def run(
        self,
        selectors: dict[str, Selector],
        plan: Plan | None,
        *,
        top_k: int,
        sizes: list[int] | None,
        classifiers: tuple[str, ...],
        truth: str | None,
        **settings: Any,
    ) -> Comparison:
        names, most = list(selectors), int(self.problem.testable.sum())
        top_k = min(top_k, most)
        sizes = sorted({top_k, *(size for size in (_SIZES if sizes is None else sizes) if size <= most)})
        for name, selector in selectors.items():
            with self._noting_failure(name):
                selector.check_problem(self.problem)
        usable = {name: each for name, each in selectors.items() if name not in self.failures}

        def judged(*, whole: bool) -> list[Outcomes]:
            everyone = len(self.study.rows)
            if not plan or not (splits := [s for s in plan.splits if (len(s.train) == everyone) == whole]):
                return []
            task = partial(self._judge_split, usable, plan, sizes, classifiers)
            bulky, doing = self.problem.matrix.is_bulky, "Judging on held-out samples"
            return parallel_map(task, splits, doing, remote=not whole, bulky=bulky)

        # The parts come first, so that the tables of the whole are not in memory beside them.
        of_parts = judged(whole=False)
        self._fit_whole(usable)
        outcomes = judged(whole=True) + of_parts
        run = {**self.study.describe(), "seed": self.seed, "top_k": top_k, **settings}
        run["design"] = plan.description if plan else "no samples held out"
        result = Comparison(
            summary=pd.DataFrame(index=pd.Index(names, name="method")),
            curves=pd.DataFrame(),
            scores=pd.DataFrame(columns=[*_KEYS, *METRICS]),
            tests=pd.DataFrame(),
            markers=self._marker_tables(prefixed=len(names) > 1),
            run=run | {"r_versions": {k: v for fit in self.fits.values() for k, v in fit.versions.items()}},
        )
        if plan is not None:
            self._sum_up(result, plan, outcomes, classifiers)
        self._describe_fits(result, truth)
        status = [_status(self.failures[name]) if name in self.failures else OK for name in names]
        result.summary.insert(0, "status", status)
        return result

    def _marker_tables(self, *, prefixed: bool) -> dict[str, pd.DataFrame]:
        tables, notes = {}, dict[str, list[str]]()
        for name, fit in self.fits.items():
            with quiet() as messages:
                tables[name] = marker_table(self.adata, self.study, self.problem, fit.selector, self.seed)
            tables[name].attrs[KEY]["method"] = method_of(fit.selector) or name
            for message in (*fit.warnings, *messages):
                notes.setdefault(message, []).append(name)
        for message, methods in notes.items():
            warn(
                f"{', '.join(methods)}: {message}" if prefixed and len(methods) < len(self.fits) else message
            )
        return tables

    @contextmanager
    def _noting_failure(self, name: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self.failures[name] = error

    def _fit_whole(self, selectors: dict[str, Selector]) -> None:
        """One method at a time, so that its time is its own."""
        everyone = np.arange(len(self.study.rows))
        for name, selector in selectors.items():
            with self._noting_failure(name), progress(f"Ranking with {name}"):
                self.fits[name] = self.checkpoints.fit(selector, self.problem, everyone)

    def _judge_split(
        self,
        selectors: dict[str, Selector],
        plan: Plan,
        sizes: list[int],
        classifiers: tuple[str, ...],
        split: Split,
    ) -> Outcomes:
        outcomes: Outcomes = {}
        is_whole, train = len(split.train) == len(self.study.rows), None
        for name, selector in selectors.items():
            try:
                train = train or training_part(self.adata, self.study, self.problem, split.train)
                fit = (
                    self.fits[name]
                    if is_whole
                    else self.checkpoints.fit(selector, train, split.train, sizes[-1])
                )
                best = fit.selector.order_[: sizes[-1]]
                records = list(judge(train, best, plan, split.tests, sizes, classifiers, self.seed))
                outcomes[name] = (None if is_whole else best), records, fit.warnings
            except Exception as error:
                outcomes[name] = error
        return outcomes

    def _sum_up(
        self, result: Comparison, plan: Plan, outcomes: list[Outcomes], classifiers: tuple[str, ...]
    ) -> None:
        records, stable = [], {}
        for name in self.fits:
            finished = [each for outcome in outcomes if not isinstance(each := outcome[name], Exception)]
            if len(finished) < len(outcomes):
                self.failures[name] = next(e for each in outcomes if isinstance(e := each[name], Exception))
                continue
            lists, scored, warnings = zip(*finished, strict=True)
            records += [{"method": name, "split": n, **row} for n, rows in enumerate(scored) for row in rows]
            stable[name] = stability([each for each in lists if each is not None], result.run["top_k"])
            if unconverged := sum(any("converge" in message for message in each) for each in warnings):
                warn(f"{name} did not converge in {unconverged} of {len(outcomes)} splits.")
        if not records:
            result.summary["auroc"] = np.nan
            return
        result.scores = pd.DataFrame(records)
        result.curves = statistics.curves(result.scores, plan)
        result.tests = statistics.paired_tests(
            result.scores[result.scores["k"] == result.run["top_k"]], plan.overlap
        )
        at_top = result.curves.xs(result.run["top_k"], level="k")
        columns = [at_top.xs("svm", level="classifier")[["auroc", "auroc_low", "auroc_high", *METRICS[1:]]]]
        if "random_forest" in classifiers:
            columns.append(at_top.xs("random_forest", level="classifier")[list(METRICS)].add_prefix("rf_"))
        result.summary = result.summary.join(pd.concat(columns, axis=1)).assign(stability=pd.Series(stable))

    def _describe_fits(self, result: Comparison, truth: str | None) -> None:
        rows, shared = {}, result.overlap / result.run["top_k"]
        for name, (selector, seconds, *_) in self.fits.items():
            markers = result.markers[name]
            rows[name] = {
                **({"overlap": shared[name].drop(name).mean()} if len(shared) > 1 else {}),
                "selected": int(markers["selected"].sum()),
                "seconds": seconds,
                **(statistics.against_truth(markers, self.adata.var, truth) if truth else {}),
            }
            if getattr(selector, "regions_", None) is not None:
                result.regions[name] = selector.regions_
            if getattr(selector, "embedding_", None) is not None:
                design, points = (
                    self.study.design,
                    np.hstack([selector.start_embedding_, selector.embedding_]),
                )
                table = pd.DataFrame(points, self.study.table.index, ["start_x", "start_y", "end_x", "end_y"])
                result.embeddings[name] = table.assign(is_case=design.is_case, subject=design.subjects)
        described = pd.DataFrame.from_dict(rows, "index")
        result.summary = result.summary.join(described.astype({"selected": "Int64"}) if rows else described)


def _status(error: Exception) -> str:
    cause = " ".join(str(error).split())
    if isinstance(error, RUnavailableError | ImportError):
        return f"not installed: {cause}"
    return (
        f"failed: {cause}"
        if isinstance(error, MethbridgeError)
        else f"failed: {type(error).__name__}: {cause}"
    )
