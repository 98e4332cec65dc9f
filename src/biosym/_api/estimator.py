"""`discover` as a scikit-learn estimator."""

from collections.abc import Iterable
from numbers import Integral
from typing import Any, Self

import numpy as np

try:
    from sklearn.base import BaseEstimator, RegressorMixin
    from sklearn.utils.validation import check_is_fitted, check_random_state, validate_data
except ImportError as error:
    raise ImportError("SymbolicRegressor needs scikit-learn: pip install 'biosym-laws[sklearn]'") from error

from biosym._api.discover import discover


class SymbolicRegressor(RegressorMixin, BaseEstimator):
    """Predicts with the best law that `biosym.discover` finds, whose arguments these are.

    `random_state` is the seed. After fitting, `front_` is the front, `model_` its best model and
    `expression_` that model's formula with its numbers.
    """

    def __init__(
        self,
        *,
        strategy: Any = "shapes",
        operators: str | Iterable[str] = "plain",
        prior: Any = None,
        effort: float = 1.0,
        time_limit: float | None = None,
        known_laws: bool = True,
        noise: str = "auto",
        robust: bool = True,
        constraints: Any = None,
        positive: bool = False,
        workers: int | None = None,
        random_state: Any = 0,
    ) -> None:
        self.strategy = strategy
        self.operators = operators
        self.prior = prior
        self.effort = effort
        self.time_limit = time_limit
        self.known_laws = known_laws
        self.noise = noise
        self.robust = robust
        self.constraints = constraints
        self.positive = positive
        self.workers = workers
        self.random_state = random_state

    def fit(self, X: Any, y: Any) -> Self:
        X, y = validate_data(self, X, y, dtype=np.float64, y_numeric=True)
        settings = self.get_params(deep=False)
        state = settings.pop("random_state")
        seed = state if isinstance(state, Integral) else check_random_state(state).randint(2**31 - 1)
        if hasattr(self, "feature_names_in_"):
            settings["x"] = list(self.feature_names_in_)
            X = dict(zip(settings["x"], X.T, strict=True))
        self.front_ = discover(X, y.astype(float), seed=int(seed), progress=False, **settings)
        self.model_ = self.front_.best
        self.expression_ = self.model_.expression
        return self

    def predict(self, X: Any) -> np.ndarray:
        """NaN on a row where the law is undefined."""
        check_is_fitted(self)
        return self.model_.predict(validate_data(self, X, dtype=np.float64, reset=False))
