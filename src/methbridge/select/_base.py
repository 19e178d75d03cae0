"""What all selectors share: the scikit-learn interface, and the step from scores to ranks."""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator
from sklearn.feature_selection import SelectorMixin
from sklearn.utils import ClassifierTags, Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from methbridge._runtime.arrays import Array
from methbridge._runtime.compat import interval, one_of
from methbridge._runtime.errors import InputError, listing
from methbridge._runtime.memory import require_memory
from methbridge._runtime.options import check_options
from methbridge._runtime.registry import Method
from methbridge.cohort.probe_masks import with_published_flags
from methbridge.cohort.scale import Scale
from methbridge.cohort.site_ids import GENOME_WIDE, is_genome_wide, order_by
from methbridge.matrix.blocks import MatrixView
from methbridge.matrix.layers import sharing_values
from methbridge.pp.studies import build_study
from methbridge.r.client import r_provenance
from methbridge.select.registry import ASSOCIATION_METHODS, METHODS
from methbridge.study.equal_depth import thinned
from methbridge.study.estimator_inputs import sheet_and_specification, values_and_sites
from methbridge.study.study import Study

Columns = dict[str, NDArray[Any]]


@dataclass(frozen=True, kw_only=True)
class SelectorMethod(Method):
    """What the commands, the reports and the manual know of a selector. A selector has one as `record`.

    Attributes
    ----------
    adjusts_for_covariates
        Whether it adjusts for covariates. A method that does not refuses them.
    states_error_rate
        Whether `selected` holds a false discovery rate, which is true only if the method sees every site.
    gives_regions
        Whether a fit sets `regions_`.
    chooses_panel
        Whether the selected sites are meant to serve together, as a classifier's panel.
    tests_traits
        Whether it tests any one column of a design, such as a trait or a contrast, and not only two groups.
    tests_jointly
        Whether it tests several columns at once, as for a factor or a spline.
    resists_outliers
        Whether its error rate holds where a few samples have extreme values of the trait.
    models_survival
        Whether its outcome is a time to an event, and nothing else.
    needs_read_counts
        Whether it refuses a cohort without read depths.
    description
        A phrase that completes "Sites were ranked by ...".
    citation
        The key of the method's source in the manual's bibliography, or else the reference in full.
    r_packages
        The R packages that the method runs in.
    memory_copies
        For a method that cannot work in blocks, its peak memory as a multiple of the matrix in doubles.
    name, estimator
        The method's name and its class, which `mb.select.METHODS` fills in.

    Examples
    --------
    >>> record = mb.select.METHODS["ttest"]
    >>> record.states_error_rate, record.adjusts_for_covariates
    (True, False)
    """

    adjusts_for_covariates: bool = True
    states_error_rate: bool = False
    gives_regions: bool = False
    chooses_panel: bool = False
    tests_traits: bool = False
    tests_jointly: bool = False
    resists_outliers: bool = False
    models_survival: bool = False
    needs_read_counts: bool = False


@dataclass(kw_only=True, eq=False, repr=False)
class Selector(SelectorMixin, BaseEstimator):
    """The base class of all selectors, which rank sites by their worth as markers.

    Every selector has the parameters, attributes and methods that are described here, and works in a
    scikit-learn pipeline. A subclass implements `_score` and sets `record`.

    Parameters
    ----------
    top_k
        How many sites `transform` keeps. By default it keeps those that the method selects.
    scale
        What site-wise tests run on: `"m"` for M-values, of betas clipped to 0.001 to 0.999, or `"beta"`. For
        a method without a test of its own, it is the scale of the p-values that the marker table shows.
        Read counts are always tested as counts, with effects on the scale of betas.

    Attributes
    ----------
    table_
        One row a column of `X`, with `rank`, `score`, `selected` and the method's own columns.
    order_
        The positions of the columns, best first.
    scale_
        The scale that the tests have run on.
    info_
        What the fit found out or decided, such as scaled defaults and convergence.
    regions_
        The table that `mb.tl.regions` describes, or None for a method that gives no regions.
    hidden_factors_
        Samples by the hidden factors that the method has adjusted for.
    converged_
        False if an iterative fit has stopped short of its optimum.

    Examples
    --------
    >>> adata = mb.datasets.confounded_cohort(n_pairs=10, n_unpaired=0, effect=1.5)
    >>> selector = mb.select.ModeratedT(top_k=10).fit(adata, adata.obs["condition"] == "case")
    >>> selector.transform(adata).shape
    (20, 10)
    """

    top_k: int | None = None
    scale: Scale = "m"

    record: ClassVar[SelectorMethod] = SelectorMethod(description="supplied by the user")
    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        "top_k": [interval(1, None, whole=True), None],
        "scale": [one_of("m", "beta")],
        "random_state": [interval(0, None, whole=True), None],
        "r_args": [Mapping, None],
    }

    @abstractmethod
    def _score(self, study: Study) -> Columns:
        """`score` (0 to 1, NaN if untestable), `selected` and any further columns, one value a site."""

    def _columns_of(self, study: Study) -> Columns:
        return self._score(study if self.record.states_error_rate else thinned(study))

    @property
    def method_name(self) -> str | None:
        """Its name in `mb.select.METHODS`, or None for a user's own selector."""
        return METHODS.name_of(type(self)) or ASSOCIATION_METHODS.name_of(type(self))

    def fit(
        self,
        X: Any,
        y: ArrayLike,
        *,
        sites: pd.DataFrame | None = None,
        design: pd.DataFrame | None = None,
        join_replicates: bool = True,
        clean: bool = True,
    ) -> Self:
        """Rank the columns of `X`. For a cohort, the result is that of `mb.tl.select`.

        Parameters
        ----------
        X
            Betas, samples by sites, NaN where missing: an array, a DataFrame, or an AnnData, which may be a
            slice of a cohort on disk. An AnnData brings its read depths, its sites and its subjects.
        y
            Each sample's class, best as True for the cases. A label that plainly names the reference, such as
            `control` or `normal`, is the control. Otherwise the one that sorts last is the case.
        sites
            `chrom`, `pos` and `gene`, indexed by site id.
        design
            One row a sample. The column `subject` names subjects, in place of those of an AnnData, and all
            others are covariates. A sample that lacks one is left out.
        join_replicates
            Count samples whose values show them to be replicates as one subject.
        clean
            As in `mb.tl.select`. Without an AnnData it only keeps unreliable sites from being selected.

        Returns
        -------
        The selector itself, with its attributes set.
        """
        check_options(self)
        validate_data(self, _column_ids(X) if isinstance(X, AnnData) else X, y, skip_check_array=True)
        matrix, sites = values_and_sites(X, sites)
        sheet, specification = sheet_and_specification(
            X, matrix.shape[0], y, design, join_replicates=join_replicates, clean=clean
        )
        if isinstance(X, AnnData):
            study = build_study(sharing_values(X, obs=sheet, var=sites), specification)[1]
        else:
            sites = with_published_flags(sites)
            study = Study.of(matrix, sites, sheet, specification, screens_sites=clean, requires_betas=False)
        return self.fit_study(study)

    def transform(self, X: Any) -> Any:
        """Keep the selected sites, or the best `top_k`.

        Parameters
        ----------
        X
            Betas of the kind that `fit` takes. Of an AnnData, only the kept sites are read, and they are
            found by id.

        Returns
        -------
        An array of samples by the kept sites, in the order of the columns that `fit` saw.
        """
        if not isinstance(X, AnnData):
            return super().transform(X)
        kept = self.get_support(indices=True)
        if not hasattr(self, "feature_names_in_"):
            validate_data(self, _column_ids(X), reset=False, skip_check_array=True)
            return MatrixView.of(X).take_sites(kept)
        columns = X.var_names.get_indexer(ids := self.feature_names_in_[kept])
        if (columns < 0).any():
            raise InputError(f"The cohort lacks the selected sites {listing(ids[columns < 0])}.")
        return MatrixView.of(X).take_sites(columns)

    def check_study(self, study: Study) -> None:
        """Refuse at once what the fit would refuse.

        :meta private:
        """
        check_options(self)
        name = self.method_name or type(self).__name__
        design = study.design
        if (design.survival is not None) != self.record.models_survival:
            raise InputError(
                f"{name} needs survival=(time, event) of mb.tl.ewas."
                if design.survival is None
                else f"{name} cannot model a time to an event; cox does."
            )
        if not design.has_two_groups:
            ability = "tests_traits" if design.n_tested == 1 else "tests_jointly"
            if not getattr(self.record, ability):
                limit = (
                    "tests one term or contrast at a time"
                    if self.record.tests_traits
                    else "only compares two groups"
                )
                able = [
                    other
                    for other, record in (*METHODS.items(), *ASSOCIATION_METHODS.items())
                    if getattr(record, ability) and not record.models_survival
                ]
                raise InputError(f"{name} {limit}. For this test choose from {', '.join(able)}.")
        if study.design.covariate_names and not self.record.adjusts_for_covariates:
            raise InputError(
                f"{name} cannot adjust for covariates ({listing(study.design.covariate_names)}); "
                "moderated_t and cdreg can."
            )
        if study.informative.any() and not study.testable.any():
            raise InputError(
                "Every site is an unreliable probe, or lies on X or Y while the groups differ in sex. To "
                "rank them all the same, pass clean=False (--no-clean)."
            )
        if not study.testable.any():
            raise InputError("No site varies and has values in the groups, so there is nothing to rank.")
        if self.record.needs_read_counts and study.coverage is None:
            raise InputError(f"{name} tests read counts, and the cohort has none; read it with coverage=.")
        if self.record.memory_copies:
            require_memory(name, (study.matrix.shape[0], study.testable.sum()), self.record.memory_copies)

    def fit_study(self, study: Study) -> Self:
        """Rank the sites of a `Study`. Several selectors that get the same one share its summaries.

        Parameters
        ----------
        study
            The values and their design.

        Returns
        -------
        The selector itself, with its attributes set.

        Examples
        --------
        >>> adata = mb.datasets.confounded_cohort(n_pairs=10, n_unpaired=0, effect=1.5)
        >>> study = mb.select.Study.from_anndata(adata, labels=("control", "case"))
        >>> mb.select.TTest().fit_study(study).info_["test"]
        'paired'
        """
        self.check_study(study)
        self.info_: dict[str, Any] = {}
        self.scale_ = study.scale_for(self.scale)
        self.converged_ = True
        self.regions_: pd.DataFrame | None = None
        self.hidden_factors_: Array = np.empty((study.matrix.shape[0], 0))
        self.embedding_: Array | None = None
        self.start_embedding_: Array | None = None
        columns = self._columns_of(study)
        self.info_ |= r_provenance(self.record.r_packages)
        ranked = study.testable & ~np.isnan(columns["score"])
        self.n_features_in_ = len(ranked)
        self.order_ = _best_first(np.where(ranked, -columns["score"], 1), study.sites.index)
        rank = np.empty(len(ranked), dtype=np.int32 if len(ranked) > GENOME_WIDE else np.int64)
        rank[self.order_] = np.arange(1, len(ranked) + 1, dtype=rank.dtype)
        columns |= {"score": np.where(ranked, columns["score"], 0), "selected": columns["selected"] & ranked}
        self.table_ = pd.DataFrame({"rank": rank, **columns}, index=study.sites.index, copy=False)
        return self

    def _get_support_mask(self) -> NDArray[np.bool_]:
        check_is_fitted(self, "table_")
        keep = self.table_["selected"] if self.top_k is None else self.table_["rank"] <= self.top_k
        return keep.to_numpy(dtype=bool)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.target_tags.required = True
        tags.classifier_tags = ClassifierTags(multi_class=False)
        return tags


def _column_ids(adata: AnnData) -> pd.DataFrame:
    """All that scikit-learn needs of a cohort to note or to check its features."""
    return pd.DataFrame(np.empty((0, adata.n_vars)), columns=adata.var_names)


def _best_first(losses: NDArray[np.float64], ids: pd.Index) -> NDArray[np.intp]:
    """A genome has too many ties to order them by id."""
    return np.argsort(losses).astype(np.int32) if is_genome_wide(ids) else order_by(losses, ids)


def relative(evidence: NDArray[np.float64]) -> NDArray[np.float64]:
    """Non-negative evidence as a share of the strongest."""
    strongest = np.fmax.reduce(evidence, initial=0)
    return evidence / (strongest or 1)


def sparse_model_columns(
    weight: NDArray[np.float64], nearness: NDArray[np.float64], strength: NDArray[np.float64] | None = None
) -> Columns:
    """Sites in a model score above one half by `strength`, and the others below it by `nearness` to entry."""
    selected = weight != 0
    strength = np.abs(weight) if strength is None else strength
    # Strictly increasing, since a solver that stops early leaves some sites past the point of entry.
    outside = nearness / (1 + nearness)
    score = np.where(selected, 1 + relative(strength), outside) / 2
    return {"score": score, "selected": selected, "weight": weight}
