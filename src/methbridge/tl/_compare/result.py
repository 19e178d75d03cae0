"""What a comparison found."""

from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from methbridge._runtime.errors import InputError, warn


@dataclass(kw_only=True, eq=False, repr=False)
class Comparison:
    """The result of `mb.tl.compare` or `mb.tl.discover`.

    Attributes
    ----------
    summary
        One row a method: its `status`, the held-out metrics of the SVM on `top_k` sites with the 95% interval
        of `auroc`, those of the random forest (`rf_`), `stability`, `overlap`, `selected` and `seconds`. With
        covariates, the metrics are the skill beyond them, and `covariates_auroc` is what they reach alone.
    curves
        Each metric's mean and standard error, by method, classifier and panel size `k`.
    scores
        The same for each split.
    tests
        One-sided paired tests at `top_k`: `p_corrected` allows for overlapping splits and `p_plain` does not.
    markers, regions, embeddings
        By method, its fit to the whole cohort: the marker table, and where it has them its regions and the
        samples' embeddings before and after the contrastive term.
    planted
        With `plant=`, one row for each method and share of `carriers`: the share of planted regions `found`,
        the `false_share` of its finds, and their mean number `finds`.
    baselines
        The held-out AUROC of a ridge regression, an elastic net and the default model of `mb.tl.train`, which
        are not bound to `top_k` sites.
    run
        The contrast, the design and the samples.

    Examples
    --------
    >>> adata = mb.datasets.confounded_cohort(n_pairs=10, n_unpaired=0, effect=1.5)
    >>> methods = ["ttest", "moderated_t"]
    >>> result = mb.tl.compare(adata, methods=methods, case="case", control="control", folds=2, repeats=1)
    >>> result.top_sites(10).sum().to_dict()
    {'ttest': 10, 'moderated_t': 10}
    """

    summary: pd.DataFrame
    curves: pd.DataFrame
    scores: pd.DataFrame
    tests: pd.DataFrame
    markers: dict[str, pd.DataFrame]
    regions: dict[str, pd.DataFrame] = field(default_factory=dict)
    embeddings: dict[str, pd.DataFrame] = field(default_factory=dict)
    planted: pd.DataFrame | None = None
    baselines: pd.DataFrame | None = None
    run: dict[str, Any]

    def top_sites(self, top_k: int | None = None) -> pd.DataFrame:
        """Show which methods have each site among their best.

        Parameters
        ----------
        top_k
            How many of each method's sites count. By default it is the comparison's own `top_k`.

        Returns
        -------
        A table of True and False, with a column for each method and a row for each site that any of them has.
        """
        tops = {name: table.index[: top_k or self.run["top_k"]] for name, table in self.markers.items()}
        return pd.DataFrame({name: pd.Series(1, top) for name, top in tops.items()}).notna()

    @property
    def leaders(self) -> list[str]:
        """The methods that share the highest held-out AUROC to three decimals, the most stable first."""
        if self.curves.empty:
            causes = "; ".join(f"{name} {status}" for name, status in self.summary["status"].items())
            raise InputError(f"No method has a held-out figure: {causes}")
        areas = self.summary["auroc"].round(3)
        stability = self.summary["stability"][areas == areas.max()]
        return list(stability.sort_values(ascending=False, kind="stable").index)

    @property
    def best(self) -> str:
        """The first of `leaders`. If there are several, a warning says so."""
        first, *others = self.leaders
        if others:
            warn(f"{first} ties with {', '.join(others)}, and is taken since no other's list is more stable.")
        return first

    @property
    def verdict(self) -> str:
        """Which method has done best, and whether the others are shown to be worse, in a few sentences."""
        first, *tied = self.leaders
        row = self.summary.loc[first]
        figure = f"{row['auroc']:.3f} (95% interval {row['auroc_low']:.2f} to {row['auroc_high']:.2f})"
        if row["auroc_low"] <= 0.5:
            return f"No method is shown to do better than chance. The highest held-out AUROC is {figure}."
        told = f"{first} has the highest held-out AUROC, {figure}."
        if tied:
            names = f"{', '.join([first, *tied[:-1]])} and {tied[-1]}"
            told = f"{names} tie for the highest held-out AUROC, {figure}."
        tests = self.tests.query("classifier == 'svm' and metric == 'auroc' and method == @first")
        if close := [name for name in tests["against"][~(tests["p_corrected"] <= 0.05)] if name not in tied]:
            told += f" These data do not show {', '.join(close)} to be worse."
        return told

    @property
    def overlap(self) -> pd.DataFrame:
        """How many of their `top_k` sites every two methods share."""
        chosen = self.top_sites().to_numpy(dtype=int)
        return pd.DataFrame(chosen.T @ chosen, list(self.markers), list(self.markers))

    def __repr__(self) -> str:
        shown = self.summary.columns.intersection(
            ["status", "auroc", "auroc_low", "auroc_high", "covariates_auroc", "stability", "seconds"]
        )
        table = self.summary[shown].round(3).to_string(max_colwidth=30, index_names=False)
        adjusted = ", ".join(self.run.get("adjusted_for", []))
        beyond = f"; skill beyond {adjusted}" if adjusted else ""
        if self.baselines is not None:
            table += (
                f"\n\nWithout a limit on the sites\n{self.baselines.round(3).to_string(index_names=False)}"
            )
        if self.planted is not None:
            table += f"\n\nPlanted regions\n{self.planted.round(2).to_string(index=False)}"
        judged = f"Judged {self.run['judged']}; " if "judged" in self.run else ""
        return f"{judged}{self.run['design']}{beyond}\n{table}"
