"""From a fit to its tables, which state what was tested, in which direction and on which scale."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import NDArray

from methbridge._runtime.errors import InputError, listing, warn
from methbridge._runtime.output import plain_json
from methbridge.cohort.marker_lists import SET_ASIDE
from methbridge.cohort.record import Record, with_record
from methbridge.cohort.region_names import joined_names
from methbridge.cohort.sites import flags
from methbridge.pp.studies import build_study, study_record
from methbridge.select import Selector
from methbridge.stats.inflation import inflation_figures
from methbridge.study.specification import Specification
from methbridge.study.study import Study
from methbridge.tl._fit import Fit, reordered
from methbridge.tl._held_out.leaks import label_users

_LEADING_COLUMNS = ["rank", "score", "delta_beta", "p_value", "q_value", "selected", "chrom", "pos", "gene"]
_EFFECT_COLUMNS = ("effect", "se", "ci_low", "ci_high", "delta_beta", "p_value", "q_value")


@dataclass(frozen=True, eq=False)
class Analysis:
    """A cleaned cohort, its study, and a selector's fit to that. `name` serves for a user's own selector."""

    cohort: AnnData
    study: Study
    selector: Selector
    fit: Fit
    seed: int
    name: str | None = None

    @classmethod
    def run(cls, adata: AnnData, specification: Specification, selector: Selector, seed: int) -> Self:
        cohort, study = build_study(adata, specification, selector.scale)
        selector.check_study(study)  # It tells at once what memory the fit will take.
        analysis = cls(cohort, study, selector, Fit.of(selector, study), seed)
        if specification.formula is not None and analysis.fit.sites["p_value"].isna().all():
            raise InputError(
                "No site could be tested: too few of the samples have values, or the values do not vary."
            )
        analysis.warn()
        return analysis

    def warn(self) -> None:
        study, sites = self.study, self.fit.sites
        for message in self.fit.warnings:
            warn(message)
        if peeked := label_users(self.cohort, study):
            warn(f"{' and '.join(peeked)} has used the labels, so the p-values and q-values are too small.")
        if study.exclusions:
            study.exclusions.warn()
        is_exposed = (
            self.fit.n_selected and study.coverage is None and not self.selector.record.resists_outliers
        )
        if is_exposed and len(rows := study.design.dominant_samples):
            warn(
                f"Over half of the information on {study.description.tested} comes from its extremes in "
                f"{listing(study.design.table.index[rows])}, so one outlying beta can make a false site. Use "
                "method='robust' (--method robust), or transform the trait, as with log() in the formula."
            )
        is_unproven = not self.selector.record.states_error_rate and self.fit.n_selected
        if is_unproven and not (sites["q_value"][self._is_testable] <= 0.05).any():
            warn("No site reaches a q-value of 0.05, so this ranking may be noise.")

    @cached_property
    def record(self) -> Record:
        fit, study, options = self.fit, self.study, self.selector.get_params(deep=False)
        record: Record = {
            "method": self.selector.method_name or self.name,
            **study_record(self.cohort, study),
            "seed": self.seed,
            "options": {name: _plain(value) for name, value in options.items()},
            "fit": fit.findings,
            "test": fit.test,
            "versions": fit.findings.get("versions", {}),
            "sites": {
                "total": len(fit.sites),
                "untestable": int((~study.informative).sum()),
                "selected": fit.n_selected,
            },
        }
        if study.specification.formula is not None:
            record["inflation"] = inflation_figures(
                fit.sites.filter(["effect", "p_value"])[self._is_testable]
            )
        return record

    @property
    def _is_testable(self) -> NDArray[np.bool_]:
        return self.study.testable[self.fit.order]

    @cached_property
    def _var(self) -> pd.DataFrame:
        var = self.cohort.var
        return var if len(var) == len(self.study.sites) else var.loc[self.study.sites.index]

    @property
    def _annotations(self) -> list[str]:
        return [name for name in ("island", "promoter") if name in self._var]

    def markers(self) -> pd.DataFrame:
        """Every site, best first."""
        study, order, var = self.study, self.fit.order, self._var
        # Where the caller has named the case and the control, the columns are the same for every study.
        groups = ("control", "case") if study.specification.labels else study.description.labels
        means = [f"mean_beta[{label}]" for label in groups] or ["mean_beta"]
        effects = [name for name in self.fit.sites if name.partition("[")[0] in _EFFECT_COLUMNS]
        annotations = {name: values.array for name, values in study.sites.items()}
        summaries = {
            "n": study.summary.n_observed,
            **dict(zip(means, study.summary.group_means, strict=True)),
        }
        cautions = {
            **{name: var[name].array for name in self._annotations},
            SET_ASIDE: study.informative & ~study.testable,
            "flag": flags(var),
        }
        columns = {
            **reordered(annotations, order),
            **{name: self.fit.sites[name] for name in effects},
            **statement(study, self.fit.effect_scale, len(order)),
            **reordered(summaries, order),
            **dict(self.fit.sites.items()),
            **reordered(cautions, order),
        }
        names = dict.fromkeys([*filter(columns.__contains__, _LEADING_COLUMNS), *columns])
        table = pd.DataFrame({name: columns[name] for name in names}, copy=False)
        table.index = study.sites.index.take(order).rename("site")
        return with_record(table, self.record)

    def regions(self) -> pd.DataFrame | None:
        if (table := self.fit.regions) is None:
            return None
        inside = self.fit.sites["region"].dropna()
        inside = inside.set_axis(self.fit.order[inside.index]).sort_index()
        numbers = table.index.get_indexer(inside)
        for name in self._annotations:
            names = joined_names(self._var[name].iloc[inside.index], numbers).reindex(range(len(table)))
            table = table.assign(**{name: pd.Categorical(names)})
        scale = self.fit.effect_scale if "se" in table else "beta"
        return with_record(table.assign(**statement(self.study, scale, len(table))), self.record)


def statement(study: Study, scale: str, length: int) -> dict[str, pd.Categorical]:
    """The columns by which a table's effects can be understood, also once it has been through a file."""
    told, texts = study.description, {"effect_scale": scale}
    texts |= {"contrast": told.contrasts[0]} if len(told.contrasts) == 1 else {}
    texts |= {"variable": told.variables[0]} if len(told.variables) == 1 else {}
    return {
        name: pd.Categorical.from_codes(np.zeros(length, np.int8), [text]) for name, text in texts.items()
    }


def _plain(option: Any) -> Any:
    """An estimator stands in the record only as text."""
    return repr(option) if hasattr(option, "fit") or callable(option) else plain_json(option)
