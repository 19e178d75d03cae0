"""The kernels of support vector machines."""

import numpy as np

from methbridge._runtime.arrays import Array
from methbridge._runtime.options import choice

# With their names in scikit-learn.
KERNELS = {"linear": "linear", "gaussian": "rbf", "polynomial": "poly"}


def kernel_matrix(kernel: str, first: Array, second: Array) -> Array:
    """An SVM's kernel between two sets of rows, as in scikit-learn's `SVC(gamma="auto")`."""
    kernel, products = choice(kernel, KERNELS, "kernel"), first @ second.T
    if kernel == "linear":
        return products
    if kernel == "polynomial":
        products /= first.shape[1]
        return products * products * products
    lengths = [np.einsum("is,is->i", each, each) for each in (first, second)]
    products -= lengths[0][:, None] / 2
    products -= lengths[1] / 2
    products *= 2 / first.shape[1]
    return np.exp(products, out=products)
