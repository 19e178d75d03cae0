"""Linear algebra on small matrices, for compiled loops over sites."""

import numpy as np

from methbridge._runtime.arrays import Array
from methbridge._runtime.compiled import compiled


@compiled
def dot(first: Array, second: Array) -> float:
    """Over the length of `first`."""
    total = 0.0
    for i in range(len(first)):
        total += first[i] * second[i]
    return total


@compiled
def combine(columns: Array, weights: Array, out: Array) -> None:
    """`weights @ columns`, over the length of `out`."""
    out.fill(0)
    for j in range(len(columns)):
        for i in range(len(out)):
            out[i] += weights[j] * columns[j, i]


@compiled
def factorise(matrix: Array) -> None:
    """LDLᵀ in place, from the lower triangle, with the inverse of D on the diagonal.

    A column that the earlier ones explain gets a zero there. So it drops out.
    """
    scaled = np.empty(len(matrix))
    for i in range(len(matrix)):
        pivot = matrix[i, i]
        for j in range(i):
            value = matrix[i, j]
            for k in range(j):
                value -= scaled[k] * matrix[j, k]
            scaled[j], matrix[i, j] = value, value * matrix[j, j]
            pivot -= value * matrix[i, j]
        matrix[i, i] = 1 / pivot if pivot > 1e-10 * matrix[i, i] and pivot > 1e-13 else 0.0


@compiled
def solve(factors: Array, vector: Array) -> None:
    """In place, with what `factorise` has left."""
    for i in range(len(vector)):
        for j in range(i):
            vector[i] -= factors[i, j] * vector[j]
    for i in range(len(vector) - 1, -1, -1):
        vector[i] *= factors[i, i]
        for j in range(i + 1, len(vector)):
            vector[i] -= factors[j, i] * vector[j]
