"""What all estimators share: their parameters are a method's settings."""

from numbers import Integral
from typing import Any, ClassVar

import numpy as np
from sklearn.base import BaseEstimator, ClusterMixin

from fedsc.errors import InputError
from fedsc.methods import load_method


class MethodEstimator(ClusterMixin, BaseEstimator):
    _method: ClassVar[str]
    random_state: Any

    def _start(self) -> tuple[Any, Any, int]:
        """The method, its checked settings and the seed."""
        method = load_method(self._method)
        given = {
            name: value.item() if isinstance(value, np.generic) else value
            for name, value in self.get_params().items()
            if name not in ("random_state", "n_jobs")
        }
        return method, method.settings.parse(given, type(self).__name__), self._seed()

    def _seed(self) -> int:
        state = self.random_state
        if isinstance(state, Integral):
            return int(state)
        if isinstance(state, np.random.RandomState):
            return int(state.randint(2**31))
        if state is None or isinstance(state, np.random.Generator):
            return int(np.random.default_rng(state).integers(2**31))
        raise InputError(f"random_state is {state!r}; give an integer, a NumPy generator or None")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags
