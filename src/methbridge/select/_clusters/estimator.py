"""`clusters` as an estimator."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from pandas.api.extensions import take

from methbridge._runtime.compat import interval
from methbridge._runtime.errors import InputError, count, warn
from methbridge._runtime.memory import release_freed_memory
from methbridge._runtime.parallel import single_threaded_blas
from methbridge.cohort.scale import BETA_CLIP
from methbridge.select._base import Columns, Selector, SelectorMethod, relative
from methbridge.select._clusters.evidence import Channel, site_statistics
from methbridge.select._clusters.inference import Inference, infer
from methbridge.select._clusters.line import Line
from methbridge.select._clusters.model import RUN
from methbridge.select._clusters.regions import number_regions
from methbridge.select._regions import region_table
from methbridge.study.study import Study

VERDICTS = ("run", "lone", "isolated", "confounded", "noise", "untested")
# The share of the score that goes by strength. It orders the sites that are all but certain.
STRENGTH_SHARE = 0.2
STRONG_ISOLATED = 0.95


@dataclass(kw_only=True, eq=False, repr=False)
class Clusters(Selector):
    """Ranks sites by the probability that they lie in a run that differs with the condition.

    A hidden Markov model along the genome weighs that against noise, an isolated site, and a run that
    shows between subjects but not within them. It reads moderated z-scores of M-values, and learns the
    sizes of effects, the lengths of runs and the correlation of neighbours from the cohort. Where the
    data show that the condition follows from the sum of many runs, a regression on blocks of sites weighs
    them jointly. With `strength` a site's t-statistic as a share of the largest, the score is::

        (p_run + p_lone + isolated_weight · p_isolated) · (0.8 + 0.2 · strength)

    Parameters
    ----------
    fdr
        Sites whose column `fdr` is at most this are selected.
    max_gap
        Sites further apart than this many base pairs are never neighbours.
    isolated_weight
        What an isolated site is worth in the ranking, from 0 to 1. It is never selected for it.
    hidden_factors
        Whether to adjust for cohort-wide variation that differs between the groups only by chance.
    random_state
        Seeds the permutations, the sketch of the residuals and the regression's sampler.

    Attributes
    ----------
    regions_
        One row a stretch of selected neighbours, best first. The column `region` of `table_` names them.
    """

    fdr: float = 0.05
    max_gap: float = 10_000.0
    isolated_weight: float = 0.4
    hidden_factors: bool = True
    random_state: int | None = 0

    record = SelectorMethod(
        description="a model of runs of neighbouring sites that differ with the condition",
        states_error_rate=True,
        gives_regions=True,
        tests_traits=True,
    )
    _parameter_constraints: ClassVar = {
        "fdr": [interval(0, 1)],
        "isolated_weight": [interval(0, 1)],
        "max_gap": [interval(0, 10**9)],
        "hidden_factors": ["boolean"],
    }

    def _score(self, study: Study) -> Columns:
        study.require_betas()
        if study.sites["pos"].isna().all():
            warn("No site has a position, so clusters tests each alone; give an annotation to find runs.")
        if study.coverage is not None:
            self.info_["half_weight_depth"] = study.half_weight_depth
        line = Line.of(study, self.max_gap)
        rng = np.random.default_rng(self.random_state)
        with single_threaded_blas():
            strata, channels = site_statistics(study, line, rng, hidden_factors=self.hidden_factors)
            if not channels:
                raise InputError("No site has enough values to estimate its noise.")
            found = infer(channels, line, strata, study.matrix, rng)
        self._describe(channels, found, line)
        if study.matrix.is_bulky:
            release_freed_memory()
        along = self._along_line(study, line, channels, found)
        # On a long line these take as much memory as the table that is still to be made.
        del channels, found
        places = np.full(len(study.sites), -1)
        places[line.columns] = np.arange(len(line))
        blanks = {"selected": False, "verdict": "untested"}
        return {
            name: take(along.pop(name), places, allow_fill=True, fill_value=blanks.get(name))
            for name in list(along)
        }

    def _along_line(
        self, study: Study, line: Line, channels: list[Channel], found: Inference
    ) -> dict[str, Any]:
        """The table's columns, in the order of the line."""
        classes, link = found.classes, found.model.link[line.bins]
        tested = np.any([~np.isnan(channel.separation) for channel in channels], axis=0)
        p_marker = classes.marker
        score = relative(np.abs(found.shares @ [channel.separation for channel in channels]))
        score = 1 - STRENGTH_SHARE + STRENGTH_SHARE * score
        score *= np.minimum(p_marker + self.isolated_weight * classes.isolated, 1)
        # A list that is nearly all certain has room for poor sites, which nobody should pay to follow up.
        selected = tested & (found.fdr <= self.fdr) & (p_marker > 0.5)
        self.info_["strong_isolated_sites"] = passed_over = int((classes.isolated > STRONG_ISOLATED).sum())
        if passed_over and not selected.any():
            warn(
                f"No run is selected, but see the verdict 'isolated' of {count(passed_over, 'strong site')}."
            )

        numbers = number_regions(selected, found.rising, link)
        inside = numbers >= 0
        regions = region_table(
            study, line.columns[inside], numbers[inside], fdr=found.fdr[inside], score=score[inside]
        )
        regions["p_marker"] = np.bincount(numbers[inside], p_marker[inside]) / np.bincount(numbers[inside])
        self.regions_ = regions.sort_values("score", ascending=False, kind="stable")
        self.info_["regions"] = len(regions)

        verdict, likeliest = (classes.lone > classes.run).astype(np.int8), p_marker
        for name in ("isolated", "confounded", "noise"):
            verdict[getattr(classes, name) > likeliest] = VERDICTS.index(name)
            np.maximum(likeliest, getattr(classes, name), out=likeliest)
        verdict[~tested] = VERDICTS.index("untested")
        numeric = {
            "score": score,
            "fdr": found.fdr,
            **{f"p_{name}": values.clip(0, 1, out=values) for name, values in classes._asdict().items()},
            **{
                f"z_{channel.stratum.name}": np.nan_to_num(channel.z).astype(np.float64)
                for channel in channels
            },
        }
        for values in numeric.values():
            values[~tested] = np.nan
        return {
            "selected": selected,
            "verdict": pd.Categorical.from_codes(verdict, VERDICTS),
            "region": pd.Categorical.from_codes(numbers, regions.index.rename(None)),
            **numeric,
        }

    def _describe(self, channels: list[Channel], found: Inference, line: Line) -> None:
        model, joined = found.model, np.isfinite(line.gaps)
        runs = model.groups.kinds == RUN
        self.info_ |= {
            "scale": "m",
            "beta_clip": BETA_CLIP,
            "global_p": found.global_p,
            "run_length": model.mean_length,
            "run_reach": model.reach,
            "run_z": float(model.mix[runs] @ np.abs(model.groups.sizes[runs])),
            "run_scatter": model.scatter,
            "additive_risk": found.additive,
            "sharp_edges": model.sharp,
            "neighbour_correlation": float(found.correlations[joined].mean()) if joined.any() else None,
            "comparisons": {
                channel.stratum.name: {
                    "subjects": len(channel.stratum.condition),
                    "information": float(share**2),
                    "hidden_factors": len(channel.stratum.imbalance),
                    "factors_follow_condition": channel.stratum.factors_follow_condition,
                    "inflation": channel.inflation,
                }
                for channel, share in zip(channels, found.shares, strict=True)
            },
        }
