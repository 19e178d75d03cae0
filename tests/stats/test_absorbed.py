"""Models with absorbed levels, against the same models with a column for each level."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from methbridge.stats.absorbed import AbsorbedModel, least_squares_residuals
from methbridge.stats.cox import RiskSets, cox_fits
from methbridge.stats.huber import huber_fits
from methbridge.study.design import Design

N = 180
seeds = st.integers(0, 1000)
quick = settings(max_examples=10, deadline=None, derandomize=True)


def on_slides(seed):
    """Slides of nine that cross the positions, and sites that lack nothing, a slide, or some values."""
    rng = np.random.default_rng(seed)
    slides = rng.permutation(N) // 9
    table = pd.DataFrame({"slide": slides, "position": np.arange(N) % 12}).astype(str).map("n{}".format)
    design = Design.build(rng.permutation(N) % 2, table.assign(age=rng.normal(size=N)))
    values = rng.normal(size=(N, 6)) + rng.normal(size=(20, 6))[slides]
    values[slides == 0, 2] = values[slides == 19, 3] = values[rng.random(N) < 0.1, 4] = np.nan
    absorbed = AbsorbedModel.of(design)
    assert np.ptp(absorbed.levels) == 19
    return rng, design, values, absorbed, AbsorbedModel(np.full(N, -1), design.nuisance_basis)


@quick
@given(seeds, st.booleans())
def test_residuals_and_leverages_are_those_of_least_squares(seed, weighted):
    rng, design, values, absorbed, _ = on_slides(seed)
    weights = rng.uniform(0.2, 5, values.shape) if weighted else None
    residuals, leverages = least_squares_residuals(values, weights, absorbed.with_columns(design.tested))
    for number, seen in enumerate(~np.isnan(values.T)):
        roots = np.sqrt(weights[seen, number]) if weighted else np.ones(seen.sum())
        model, site = design.model_matrix[seen] * roots[:, None], values[seen, number] * roots
        hat = model @ np.linalg.pinv(model, rtol=1e-9)
        np.testing.assert_allclose(residuals[seen, number], site - hat @ site, atol=1e-9)
        np.testing.assert_allclose(leverages[seen, number], hat.diagonal(), atol=1e-9)
        assert np.isnan(residuals[~seen, number]).all()


@quick
@given(seeds, st.booleans())
def test_huber_is_the_same(seed, weighted):
    rng, design, values, *models = on_slides(seed)
    weights = rng.uniform(0.2, 5, values.shape) if weighted else None
    fits = [
        huber_fits(values, weights, each.with_columns(design.tested), design.subjects, 1) for each in models
    ]
    for found, expected in zip(*fits, strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-8)


@quick
@given(seeds, st.sampled_from([1, 3]), st.sampled_from([0.25, 0.8]))
def test_cox_is_the_same(seed, n_strata, share_with_event):
    rng, _, values, *models = on_slides(seed)
    times = np.ceil(rng.exponential(30 * np.exp(values[:, 0] / 2)))
    survival = np.column_stack([times, rng.random(N) < share_with_event, rng.integers(0, n_strata, N)])
    found, expected = (cox_fits(values, each, RiskSets.of(survival), np.arange(N) // 2) for each in models)
    assert np.isfinite(found[:3]).all()
    np.testing.assert_allclose(found, expected, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("is_absorbed", [True, False])
def test_a_level_with_an_infinite_hazard_ratio_is_as_if_left_out(is_absorbed):
    rng = np.random.default_rng(0)
    levels, values = np.append(0, 1 + np.arange(999) % 2), rng.normal(size=(1000, 3))
    survival = np.column_stack([np.arange(1000.0), np.ones(1000)])
    columns = np.eye(3)[levels]
    found = AbsorbedModel(levels, columns[:, :0]) if is_absorbed else AbsorbedModel(0 * levels, columns)
    rest = AbsorbedModel(0 * levels[1:], columns[1:])
    expected = cox_fits(values[1:], rest, RiskSets.of(survival[1:]), None)[:2]
    np.testing.assert_allclose(cox_fits(values, found, RiskSets.of(survival), None)[:2], expected, rtol=1e-6)


@pytest.mark.parametrize("n_slides", [1, 6])
def test_a_few_levels_stay_columns(n_slides):
    design = Design.build(
        np.arange(N) % 2, pd.DataFrame({"slide": [f"n{n * n_slides // N}" for n in range(N)]})
    )
    levels, columns = AbsorbedModel.of(design)
    assert (set(levels), columns.shape[1]) == ({-1}, n_slides)
