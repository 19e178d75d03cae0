"""The default model: a few complementary regressions, blended by cross-validation within the training set.

Its members are least-squares fits to the responses, on standardised sites in the order of their correlation:

- a ridge regression on the first 3, 10, 25, ... sites, and on all, for signals from sparse to diffuse;
- an elastic net, for sites that matter only beside others;
- a ridge regression on the leading principal components and their products, for what no line can tell;
- a ridge regression on the columns of the sheet, if there are any.

Each inner fold ranks the sites anew. Its predictions choose between ranking sites alone and with their
neighbours, then each member's penalty, and then the members' shares by
non-negative least squares (stacking, Breiman 1996).
"""

from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import linalg, optimize
from sklearn.linear_model import enet_path
from sklearn.utils.extmath import randomized_svd

from methbridge._runtime.arrays import Array, Index
from methbridge.classify.learner import Learner
from methbridge.classify.target import SiteRanker, Target, best_sites, misordering

BLEND = "blend"
RIDGE, ELASTIC_NET, QUADRATIC, SHEET = "ridge", "elastic net", "quadratic", "sheet"
# Sites for each response.
_PANEL_SIZES = (3, 10, 25, 100, 400, 2000)
# A ridge penalty is a multiple of the number of sites.
# An elastic net's is a share of the least that keeps no site.
_RIDGE_PENALTIES, _NET_PENALTIES = (0.04, 0.2, 1.0, 5.0), np.geomspace(0.7, 0.01, 12)
_NET_SITES, _COMPONENTS = 2000, 15
# In standard deviations. It keeps one wild value from deciding a prediction.
_CLIP = 3.0
# The shares are drawn towards these of the widest members, and one of a small panel, as by so many samples.
_PRIOR_SHARES, _PRIOR_PANEL, _PRIOR_SAMPLES = {RIDGE: 2, ELASTIC_NET: 1}, 10, 15

Floats = NDArray[np.float32]


class Member(NamedTuple):
    kind: str
    size: int


class _Design(NamedTuple):
    """How some samples' inputs are prepared. `columns` has the sheet's first, and then the ranked sites."""

    columns: Index
    mean: Floats
    scale: Floats
    axes: Floats

    def standardised(self, values: NDArray[Any]) -> NDArray[Any]:
        taken = values.take(self.columns, axis=1)
        taken -= self.mean
        taken /= self.scale
        return taken.clip(-_CLIP, _CLIP, out=taken)


def _quadratic_terms(standardised: NDArray[Any], axes: Floats) -> NDArray[Any]:
    components = standardised[:, : len(axes)] @ axes
    first, second = np.triu_indices(axes.shape[1])
    return np.hstack([components, components[:, first] * components[:, second]])


class _Coefficients(NamedTuple):
    """Of the first standardised inputs, and of the quadratic terms. The responses are the last axis."""

    linear: NDArray[Any]
    quadratic: NDArray[Any]
    intercept: NDArray[Any]

    def scores(self, standardised: NDArray[Any], axes: Floats) -> NDArray[Any]:
        scores = standardised[:, : self.linear.shape[-2]] @ self.linear + self.intercept
        return (
            scores + _quadratic_terms(standardised, axes) @ self.quadratic if self.quadratic.size else scores
        )


def _ridge_path(inputs: Floats, responses: Floats) -> Floats:
    """Penalties by inputs by responses, through the smaller of the two Gram matrices."""
    is_wide = inputs.shape[1] > len(inputs)
    gram, right = (inputs @ inputs.T, responses) if is_wide else (inputs.T @ inputs, inputs.T @ responses)
    unit = np.eye(len(gram), dtype=np.float32) * max(np.trace(gram) / len(inputs), np.float32(1e-6))
    factors = (linalg.cho_factor(gram + each * unit, check_finite=False) for each in _RIDGE_PENALTIES)
    solved = np.hstack([linalg.cho_solve(each, right, check_finite=False) for each in factors])
    return np.stack(np.hsplit(inputs.T @ solved if is_wide else solved, len(_RIDGE_PENALTIES)))


def _net_path(inputs: Floats, responses: Floats) -> Floats:
    spread = max(responses.std(), np.float32(1e-12))
    response = responses[:, 0] / spread
    largest = max(2 * np.abs(response @ inputs).max() / len(inputs), 1e-6)
    path, inputs = np.zeros((len(_NET_PENALTIES), inputs.shape[1]), np.float32), np.asfortranarray(inputs)
    # Among correlated sites, a random order converges several times as fast.
    options = {"selection": "random", "random_state": 0, "tol": 1e-2, "max_iter": 10**5, "precompute": False}
    fit = partial(enet_path, inputs, response, check_input=False, **options)
    for step, share in enumerate(_NET_PENALTIES):
        path[step:] = fit(alphas=[share * largest], coef_init=path[step])[1].T
        # From here on the fits are slow, and no better than a ridge regression.
        if np.count_nonzero(path[step]) > len(inputs) / 2:
            break
    return spread * path[..., None]


@dataclass(kw_only=True, eq=False, repr=False)
class Blend(Learner):
    """It reads at most `most_sites` sites, and the last `n_features` inputs, which come from the sheet.

    With `prefers_small`, it reads the fewest sites that do as well as all. They misorder at most a share
    `tolerance` more pairs of samples than the whole blend, and, lest that be luck, even with two standard
    errors added at most that many more than the ridge regression on all sites.
    """

    most_sites: int = 30_000
    n_features: int = 0
    prefers_small: bool = True
    tolerance: float = 0.0
    random_state: int = 0

    @classmethod
    def of_weights(cls, weights: Array, intercept: float) -> Self:
        """A plain weighted sum of betas."""
        size, nothing = len(weights), np.empty((0, 0))
        inputs: dict[str, Any] = {
            "columns_": np.arange(size),
            "mean_": np.zeros(size),
            "scale_": np.ones(size),
            "axes_": nothing,
        }
        return cls().with_arrays(
            inputs | {"linear_": weights[:, None], "quadratic_": nothing, "intercept_": np.array([intercept])}
        )

    def learn(self, inputs: Array, target: Target) -> Self:
        values, splits = inputs.astype(np.float32), target.inner_splits(self.random_state)
        parts = [np.arange(len(values)), *(train for train, _ in splits)]
        n_sites = values.shape[1] - self.n_features
        relevance = SiteRanker(target, parts).relevance(values[:, :n_sites])
        orders = [best_sites(each, self.most_sites) for each in relevance]
        members = self._members(len(orders[0]), target.responses.shape[1])
        rows = np.concatenate([test for _, test in splits])
        responses, weights = target.responses[rows], target.sample_weights[rows]

        def cross_validated(orders: list[Index], members: list[Member]) -> tuple[list[Array], list[Array]]:
            """For each member, its predictions and their error under each penalty."""
            inner = []
            for (train, test), order in zip(splits, orders[1:], strict=True):
                design, paths = self._fit_members(values, target, train, order, members)
                tested = design.standardised(values[test])
                inner.append([path.scores(tested, design.axes) for path in paths])
            joined = [np.concatenate(each, axis=1) for each in zip(*inner, strict=True)]
            return joined, [np.square(each - responses).sum(axis=2) @ weights for each in joined]

        if target.by_region:
            width = min(len(orders[0]), *map(len, target.by_region))
            small = [each for each in self._members(width, responses.shape[1]) if each.kind == RIDGE]
            alone, regional = (
                np.min(cross_validated([order[:width] for order in each], small)[1])
                for each in (orders, target.by_region)
            )
            if regional < alone:
                pairs = zip(target.by_region, orders, strict=True)
                orders = [pd.unique(np.append(first, order))[: len(order)] for first, order in pairs]
        by_penalty, errors = cross_validated(orders, members)
        chosen = [int(each.argmin()) for each in errors]
        predictions = np.array([each[at] for each, at in zip(by_penalty, chosen, strict=True)])

        self._design, paths = self._fit_members(values, target, parts[0], orders[0], members)
        fits = [
            _Coefficients._make(each[at] for each in path) for path, at in zip(paths, chosen, strict=True)
        ]
        mean = np.average(target.responses, axis=0, weights=target.weights)
        sizes = sorted({member.size for member in members if member.kind != SHEET})
        shares = {
            size: _shares(members, size, predictions - mean, responses - mean, weights) for size in sizes
        }
        size = sizes[-1]
        if self.prefers_small:
            tried = [np.tensordot(shares[each], predictions, 1) for each in sizes]
            tried.append(predictions[members.index(Member(RIDGE, size))])
            size = self._smallest_as_good(
                sizes, np.array([misordering(responses, each, weights) for each in tried])
            )

        self._alternatives: dict[Any, _Coefficients] = {
            each: _combined(fits, shares[each], mean, self.n_features + each) for each in sizes
        }
        self._alternatives |= {member.kind: fit for member, fit in zip(members, fits, strict=True)}
        self._shares = {member: share for member, share in zip(members, shares[size], strict=True) if share}
        design, used = self._design, slice(self.n_features + size)
        self.columns_, self.mean_, self.scale_ = design.columns[used], design.mean[used], design.scale[used]
        self.linear_, self.quadratic_, self.intercept_ = self._alternatives[size]
        self.axes_ = self._design.axes if self.quadratic_.size else np.empty((0, 0), np.float32)
        return self

    def _smallest_as_good(self, sizes: list[int], errors: Array) -> int:
        """`errors` has each sample's part in the misordered pairs: for each size, and last for the ridge."""
        over_blend, over_ridge = errors[:-1] - errors[-2], errors[:-1] - errors[-1]
        # A pair's error is split between its two samples, which halves their spread.
        standard_errors = 2 * over_ridge.std(axis=1) * np.sqrt(errors.shape[1])
        excess = np.maximum(over_blend.sum(axis=1), over_ridge.sum(axis=1) + 2 * standard_errors)
        return next(
            (size for size, each in zip(sizes, excess, strict=True) if each <= self.tolerance), sizes[-1]
        )

    def _members(self, n_sites: int, n_responses: int) -> list[Member]:
        sizes = [each * n_responses for each in _PANEL_SIZES if 2 * each * n_responses <= n_sites]
        return [
            *[Member(SHEET, 0)] * bool(self.n_features),
            *(Member(RIDGE, size) for size in (*sizes, n_sites)),
            # A path for each of many classes would take most of the time.
            *[Member(ELASTIC_NET, n_sites)] * (n_responses == 1),
            Member(QUADRATIC, n_sites),
        ]

    def _fit_members(
        self, values: Floats, target: Target, rows: Index, order: Index, members: list[Member]
    ) -> tuple[_Design, list[_Coefficients]]:
        """Each member's coefficients have its penalties as their first axis."""
        columns = np.append(np.arange(values.shape[1] - self.n_features, values.shape[1]), order)
        inputs = values[rows].take(columns, axis=1)
        mean = inputs.mean(axis=0)
        inputs -= mean
        scale = np.sqrt(np.einsum("is,is->s", inputs, inputs) / len(rows)) + np.float32(1e-4)
        inputs /= scale
        inputs.clip(-_CLIP, _CLIP, out=inputs)
        leading = inputs[:, : _NET_SITES if members[-1].kind == QUADRATIC else 1]
        axes = randomized_svd(leading, _COMPONENTS, n_iter=2, random_state=0)[2].T
        design = _Design(columns, mean, scale, axes / np.float32(leading.shape[1] ** 0.5))

        weights = (target.sample_weights[rows] / target.sample_weights[rows].mean()).astype(np.float32)

        def centred(table: Floats) -> tuple[Floats, Floats]:
            middle = weights @ table / len(rows)
            table -= middle
            table *= np.sqrt(weights)[:, None]
            return table, middle

        terms, term_means = centred(_quadratic_terms(inputs, design.axes))
        inputs, input_means = centred(inputs)
        responses, response_means = centred(target.responses[rows].astype(np.float32))
        paths = []
        for kind, size in members:
            width = self.n_features + (min(size, _NET_SITES) if kind == ELASTIC_NET else size)
            table, means = (
                (terms, term_means) if kind == QUADRATIC else (inputs[:, :width], input_means[:width])
            )
            path = (_net_path if kind == ELASTIC_NET else _ridge_path)(table, responses)
            parts = (path[:, :0], path) if kind == QUADRATIC else (path, path[:, :0])
            paths.append(_Coefficients(*parts, (response_means - means @ path)[:, None]))
        return design, paths

    def scores(self, inputs: Array) -> Array:
        standardised = _Design(self.columns_, self.mean_, self.scale_, self.axes_).standardised(inputs)
        return _Coefficients(self.linear_, self.quadratic_, self.intercept_).scores(standardised, self.axes_)

    def alternatives(self, inputs: Array) -> dict[Any, Array]:
        """The scores of the blend of each panel size, and by its kind those of each widest member alone."""
        standardised = self._design.standardised(inputs)
        return {key: each.scores(standardised, self._design.axes) for key, each in self._alternatives.items()}

    def narrow(self) -> Index:
        """Return the sites that it reads, best first. From now on its inputs are these and the sheet's."""
        sites = self.columns_[self.n_features :]
        self.columns_ = np.roll(np.arange(len(self.columns_)), self.n_features)
        del self._design, self._alternatives
        return sites

    def settings(self) -> dict[str, Any]:
        total = sum(self._shares.values())
        return {
            f"share of {kind}" + (f" on {size:,}" if kind == RIDGE else ""): round(float(share / total), 2)
            for (kind, size), share in self._shares.items()
        }


def _shares(members: list[Member], size: int, predictions: Array, responses: Array, weights: Array) -> Array:
    """Of the members that read at most `size` sites. Predictions and responses are centred."""
    sizes, roots = np.array([member.size for member in members]), np.sqrt(weights)[:, None]
    usable, prior = sizes <= size, (sizes == size) * [_PRIOR_SHARES.get(kind, 0) for kind, _ in members]
    prior += usable & (sizes == _PRIOR_PANEL)
    pull = np.sqrt(_PRIOR_SAMPLES * np.square(responses * roots).sum(axis=1).mean())
    table = np.vstack(
        [(predictions[usable] * roots).reshape(usable.sum(), -1).T, pull * np.eye(usable.sum())]
    )
    shares = np.zeros(len(members))
    wanted = np.append(responses * roots, pull * prior[usable] / prior.sum())
    shares[usable] = optimize.nnls(table, wanted)[0]
    # Scores that are all alike would tie, where a faint ranking still can be judged.
    return shares if shares.any() else 1e-3 * prior


def _combined(fits: list[_Coefficients], shares: Array, mean: Array, width: int) -> _Coefficients:
    linear, quadratic, intercept = np.zeros((width, len(mean))), np.zeros((0, len(mean))), mean
    for fit, share in zip(fits, shares, strict=True):
        if share:
            linear[: len(fit.linear)] += share * fit.linear
            quadratic = share * fit.quadratic if fit.quadratic.size else quadratic
            intercept = intercept + share * (fit.intercept - mean)
    return _Coefficients(linear, quadratic, intercept)
