"""What the classifiers and the blend share."""

from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator

from methbridge._runtime.arrays import Array
from methbridge.classify.target import Target


class Learner(BaseEstimator):
    """What a model fits to its inputs. All that it needs to predict is in arrays, which can be saved."""

    def learn(self, inputs: Array, target: Target) -> Self:
        """:meta private:"""
        raise NotImplementedError

    def scores(self, inputs: Array) -> Array:
        """Samples by scores, from samples by inputs without missing values.

        :meta private:
        """
        raise NotImplementedError

    def alternatives(self, inputs: Array) -> dict[Any, Array]:
        """The scores of the other models that the fit has tried.

        :meta private:
        """
        return {}

    def settings(self) -> dict[str, Any]:
        """What a report shows of a fitted learner.

        :meta private:
        """
        return self.get_params()

    def to_arrays(self) -> dict[str, NDArray[Any]]:
        """What it needs to predict. A list's arrays are numbered, as `layers_.0`.

        :meta private:
        """
        arrays: dict[str, NDArray[Any]] = {}
        for name, value in vars(self).items():
            if name.endswith("_") and isinstance(value, list):
                arrays |= {f"{name}.{number}": item for number, item in enumerate(value)}
            elif name.endswith("_") and isinstance(value, np.ndarray | int):
                arrays[name] = np.asarray(value)
        return arrays

    def with_arrays(self, arrays: dict[str, NDArray[Any]]) -> Self:
        """Become the fitted learner whose `to_arrays` these are.

        :meta private:
        """
        for key in sorted(arrays, key=lambda key: (len(key), key)):
            name, numbered, number = key.partition(".")
            if numbered and number != str(len(getattr(self, name, []))):
                raise ValueError(f"an array before {key!r} is missing")
            if name.endswith("_") and not name.startswith("_"):
                value = arrays[key] if arrays[key].ndim else arrays[key].item()
                setattr(self, name, [*getattr(self, name, []), value] if numbered else value)
        self._check_arrays()
        return self

    def _check_arrays(self) -> None:
        """Raise ValueError if what was read from a file is not safe to predict with."""
