"""One `cv.glmnet(family="binomial")`, with its folds and the whole fit walking down the path together.

That lets one matrix product check all of them for sites that want to enter, and lets the walk end once the
cross-validated measure has stopped improving. The dense end of the path, which costs most, is never chosen.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from methbridge.core.compiled import compiled

Array = NDArray[Any]
N_LAMBDAS = 100
_TOLERANCE, _MOST_SWEEPS = 1e-7, 2000


@compiled
def _solve(x: Array, y: Array, share: Array, limits: Array, beta: Array, link: Array, pull: Array) -> None:
    """Newton steps of coordinate descent over the sites whose limit is finite.

    `x` is sites by samples, and `share` each sample's weight. `beta` and `link` are moved to the optimum, and
    `pull` gets the weighted residuals there.
    """
    sites = np.flatnonzero(np.isfinite(limits))
    weights, step, curvature = np.empty_like(link), np.empty_like(link), np.empty(len(sites))
    moved = np.inf
    for _ in range(25):
        for i in range(len(y)):
            p = np.float32(1) / (np.float32(1) + np.exp(-link[i]))
            weights[i], pull[i] = share[i] * max(p * (1 - p), 1e-5), share[i] * (y[i] - p)
        if moved < 100 * _TOLERANCE:
            return
        curvature[:], step[:], moved, everyone = -1, 0, 0.0, True
        for _ in range(_MOST_SWEEPS):
            largest = 0.0
            for place, site in enumerate(sites):
                if not everyone and beta[site] == 0:
                    continue
                column, gradient = x[site], np.float32(0)
                for i in range(len(y)):
                    gradient += column[i] * pull[i]
                if beta[site] == 0 and abs(gradient) <= limits[site]:
                    continue
                if curvature[place] < 0:
                    total = np.float32(1e-12)
                    for i in range(len(y)):
                        total += weights[i] * column[i] * column[i]
                    curvature[place] = total
                target = gradient + curvature[place] * beta[site]
                new = np.sign(target) * max(abs(target) - limits[site], 0.0) / curvature[place]
                change, beta[site] = np.float32(new - beta[site]), new
                for i in range(len(y)):
                    pull[i] -= change * weights[i] * column[i]
                    step[i] += change * column[i]
                largest = max(largest, curvature[place] * change * change)
            if everyone and largest < _TOLERANCE:
                break
            everyone = largest < _TOLERANCE
        for i in range(len(y)):
            link[i] += step[i]
            moved += weights[i] * step[i] * step[i]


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
    penalty, best, measures = np.inf, 0, np.zeros(n_folds)

    for step in range(N_LAMBDAS):
        unsettled = np.ones(n_folds + 1, np.bool_)
        # The strong rule names the sites that may enter. Any other that wants to is added afterwards.
        bar = penalty * (2 - 1 / ratio)
        while unsettled.any():
            tried = np.zeros((n_folds + 1, n_sites), np.bool_)
            for fit in range(n_folds + 1):
                if not unsettled[fit]:
                    continue
                for site in range(n_sites):
                    tried[fit, site] = (
                        site < n_free or betas[fit, site] != 0 or abs(gradients[fit, site]) > bar
                    )
                    limits[site] = 0 if site < n_free else penalty if tried[fit, site] else np.inf
                _solve(x, y, shares[fit], limits, betas[fit], links[fit], pulls[fit])
            gradients = pulls @ x.T
            for fit in range(n_folds + 1):
                if not unsettled[fit]:
                    continue
                unsettled[fit] = False
                for site in range(n_sites):
                    unsettled[fit] |= not tried[fit, site] and abs(gradients[fit, site]) > 1.001 * penalty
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
