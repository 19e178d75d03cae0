"""One `cv.glmnet(family="binomial")`, with its folds and the whole fit walking down the path together.

That lets one matrix product check all of them for sites that want to enter, and lets the walk end once the
cross-validated measure has stopped improving. The dense end of the path, which costs most, is never chosen.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from methbridge._runtime.compiled import compiled

Array = NDArray[Any]
N_LAMBDAS = 100
# The folds' gradients at all sites cost as much as the rest, so they are renewed only every few steps.
_CHECK_EVERY = 3
# glmnet's tolerance for the fit whose sites count. The folds only have to order the held-out samples.
_TOLERANCE, _FOLD_TOLERANCE, _MOST_SWEEPS = 1e-7, 3e-6, 2000


@compiled
def _follow(x: Array, beta: Array, before: Array, link: Array) -> None:
    """Bring `link` from the coefficients `before` to `beta`."""
    for site in range(len(beta)):
        if beta[site] != before[site]:
            column, change = x[site], np.float32(beta[site] - before[site])
            for i in range(len(link)):
                link[i] += change * column[i]


@compiled
def _descend(
    x: Array, weights: Array, sites: Array, limits: Array, beta: Array, pull: Array, tolerance: float
) -> float:
    """Coordinate descent on one weighted least-squares study. Returns about how far it moved."""
    curvature, everyone, moved = np.zeros(len(sites)), True, 0.0
    for _ in range(_MOST_SWEEPS):
        largest = 0.0
        for place, site in enumerate(sites):
            if not everyone and beta[site] == 0:
                continue
            column, gradient = x[site], np.float32(0)
            for i in range(len(pull)):
                gradient += column[i] * pull[i]
            if beta[site] == 0 and abs(gradient) <= limits[site]:
                continue
            if curvature[place] == 0:
                total = np.float32(1e-12)
                for i in range(len(pull)):
                    total += weights[i] * column[i] * column[i]
                curvature[place] = total
            target = gradient + curvature[place] * beta[site]
            new = np.sign(target) * max(abs(target) - limits[site], 0.0) / curvature[place]
            change, beta[site] = np.float32(new - beta[site]), new
            for i in range(len(pull)):
                pull[i] -= change * weights[i] * column[i]
            largest = max(largest, curvature[place] * change * change)
        moved = max(moved, largest)
        if everyone and largest < tolerance:
            break
        everyone = largest < tolerance
    return moved


@compiled
def _solve(
    x: Array, y: Array, share: Array, limits: Array, beta: Array, link: Array, pull: Array, tolerance: float
) -> None:
    """Newton steps over the sites whose limit is finite.

    `x` is sites by samples, and `share` each sample's weight. `beta` and `link` are moved to the optimum, and
    `pull` gets the weighted residuals there.
    """
    sites, weights, one = np.flatnonzero(np.isfinite(limits)), np.empty_like(link), np.float32(1)
    for _ in range(25):
        for i in range(len(y)):
            p = one / (one + np.exp(-link[i]))
            weights[i], pull[i] = share[i] * max(p * (one - p), 1e-5), share[i] * (y[i] - p)
        before = beta.copy()
        moved = _descend(x, weights, sites, limits, beta, pull, tolerance)
        _follow(x, beta, before, link)
        if moved < 100 * tolerance:
            return


@compiled
def _extrapolate(x: Array, beta: Array, earlier: Array, link: Array) -> None:
    """Start the next penalty where the last step, taken again, would lead. The path is nearly straight."""
    last = beta.copy()
    for site in range(len(beta)):
        guess = 2 * last[site] - earlier[site]
        if earlier[site] != 0:
            beta[site] = guess if guess * last[site] > 0 else 0
        earlier[site] = last[site]
    _follow(x, beta, last, link)


@compiled
def _measure(y: Array, link: Array, members: Array, use_auc: bool) -> float:
    """On one fold's samples, higher being better: the AUC, or the negative deviance."""
    total, count = 0.0, 0
    for i in members:
        if not use_auc:
            p = min(max(1 / (1 + np.exp(-link[i])), 1e-5), 1 - 1e-5)
            total, count = total + 2 * np.log(p if y[i] else 1 - p), count + 1
        elif y[i]:
            for j in members:
                if not y[j]:
                    total, count = total + (link[i] > link[j]) + 0.5 * (link[i] == link[j]), count + 1
    return total / count


@compiled
def one_standard_error_fit(
    x: Array, y: Array, n_free: int, folds: Array, use_auc: bool, patience: int
) -> Array:
    """The coefficients at `lambda.1se`. The first `n_free` of the standardised rows are unpenalised."""
    n_sites, n_samples = x.shape
    n_folds = folds.max() + 1
    shares = np.zeros((n_folds + 1, n_samples), np.float32)
    for fit in range(n_folds + 1):
        size = np.count_nonzero(folds != fit)
        for i in range(n_samples):
            shares[fit, i] = (folds[i] != fit) / size
    betas, links, pulls = np.zeros((n_folds + 1, n_sites)), np.zeros_like(shares), np.zeros_like(shares)
    gradients, limits = np.zeros((n_folds + 1, n_sites), np.float32), np.zeros(n_sites)
    path, means, errors = np.zeros((N_LAMBDAS, n_sites)), np.zeros(N_LAMBDAS), np.zeros(N_LAMBDAS)
    ratio = (0.01 if n_samples < n_sites - n_free else 1e-4) ** (1 / (N_LAMBDAS - 1))
    penalty, best, measures, earlier = np.inf, 0, np.zeros(n_folds), np.zeros_like(betas)

    for step in range(N_LAMBDAS):
        # The strong rule names the sites that may enter. One that it misses in a fold enters late.
        bar, first = penalty * (2 - ratio ** -(1 + (step - 1) % _CHECK_EVERY)), 0
        for fit in range(n_folds + 1):
            _extrapolate(x, betas[fit], earlier[fit], links[fit])
        while first <= n_folds:
            for fit in range(first, n_folds + 1):
                for site in range(n_sites):
                    tried = betas[fit, site] != 0 or abs(gradients[fit, site]) > bar
                    limits[site] = 0 if site < n_free else penalty if tried else np.inf
                tolerance = _FOLD_TOLERANCE if fit < n_folds else _TOLERANCE
                _solve(x, y, shares[fit], limits, betas[fit], links[fit], pulls[fit], tolerance)
            if first == 0 and step % _CHECK_EVERY == 0:
                gradients[:] = (x @ pulls.T).T
            else:
                gradients[-1] = x @ pulls[-1]
            first = n_folds + 1
            for site in range(n_sites):
                if np.isinf(limits[site]) and abs(gradients[-1, site]) > 1.001 * penalty:
                    first = n_folds
        if step == 0:
            penalty = np.abs(gradients[-1]).max()
        penalty *= ratio

        sizes = np.zeros(n_folds)
        for fold in range(n_folds):
            members = np.flatnonzero(folds == fold)
            measures[fold], sizes[fold] = _measure(y, links[fold], members, use_auc), len(members) / n_samples
        path[step], means[step] = betas[-1], (measures * sizes).sum()
        errors[step] = np.sqrt(((measures - means[step]) ** 2 * sizes).sum() / (n_folds - 1))
        if means[step] > means[best] + 1e-12:
            best = step
        if step - best >= patience or (use_auc and means[best] > 1 - 1e-12):
            break
    return path[np.argmax(means[: best + 1] >= means[best] - errors[best] - 1e-12)]
