"""Names for points, placed once for matplotlib and the browser."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from methbridge.pl.chart import Axis, PointLabel

# In points: a character's width, a label's height, and the places that a label tries, the nearest first.
_CHARACTER, _HEIGHT, _LONGEST = 5.2, 12, 28
_OFFSETS = [
    (side * across, up)
    for across, up in ((8, 7), (8, -7), (16, 19), (16, -19), (24, 31), (24, -31))
    for side in (1, -1)
]


def placed_labels(
    x: NDArray[Any],
    y: NDArray[Any],
    texts: Sequence[str] | NDArray[Any],
    across: Axis,
    up: Axis,
    most: int = 8,
    size: tuple[float, float] = (330, 220),
    crowd: tuple[NDArray[Any], NDArray[Any]] | None = None,
) -> list[PointLabel]:
    """Labels for the first points that have room for one, each with a line to its point.

    `size` is the least room within the axes, in points. A label covers as few points of `crowd` as it can.
    """
    corner, end = np.array([across.limits, up.limits], float).T
    points, others = (
        (np.column_stack(each) - corner) / (end - corner) * size for each in ((x, y), crowd or (x, y))
    )
    labels, taken = list[PointLabel](), np.empty((0, 4))
    for at, (point, whole) in enumerate(zip(points, texts, strict=True)):
        text = whole if len(whole) <= _LONGEST else f"…{whole[1 - _LONGEST :]}"
        if len(labels) >= most or not np.isfinite(point).all():
            continue
        options = []
        for order, offset in enumerate(_OFFSETS):
            width = _CHARACTER * len(text)
            low = point + offset - (width * (offset[0] < 0), _HEIGHT / 2)
            high = low + np.array([width, _HEIGHT])
            # The box that the label and its line take up together.
            box = np.append(np.minimum(low, point), np.maximum(high, point))
            overlaps = ((box[:2] < taken[:, 2:]) & (taken[:, :2] < box[2:])).all(axis=1).any()
            if (low >= 0).all() and (high <= size).all() and not overlaps:
                covered = ((others > low - 2) & (others < high + 2)).all(axis=1).sum()
                options.append((min(covered, 10) + order / 4, offset, (*low, *high)))
        if options:
            _, offset, place = min(options)
            labels.append(PointLabel(x[at], y[at], text, "left" if offset[0] < 0 else "right", offset))
            taken = np.vstack([taken, place])
    return labels


def spanning(values: NDArray[Any], title: str) -> Axis:
    """An axis with limits just beyond the values."""
    low, high = np.fmin.reduce(values, initial=np.inf), np.fmax.reduce(values, initial=-np.inf)
    margin = 0.08 * (high - low) or 1
    return Axis(title, (low - margin, high + margin) if low <= high else (0, 1))
