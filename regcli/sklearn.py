"""regcli's models as scikit-learn estimators, for pipelines and searches. It needs the `sklearn` extra."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from inspect import Parameter, Signature
from typing import Any, Self, Unpack

import numpy as np
import pandas as pd

import regcli
from regcli.core.errors import RegcliError, import_extra
from regcli.core.options.hints import unknown_option
from regcli.core.options.values import items
from regcli.keywords import FitKeywords
from regcli.numerics.arrays import Array
from regcli.tables.foreign import as_frame
from regcli.tables.reader import fresh_name

import_extra("sklearn", "sklearn", "regcli.sklearn")

from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin  # noqa: E402
from sklearn.utils import check_consistent_length, column_or_1d  # noqa: E402
from sklearn.utils.multiclass import check_classification_targets  # noqa: E402
from sklearn.utils.validation import check_array, check_is_fitted, validate_data  # noqa: E402

_OPTIONS = sorted(FitKeywords.__optional_keys__)


@contextmanager
def _as_value_errors() -> Iterator[None]:
    """Raise regcli's errors as ValueError, which scikit-learn's searches expect of a bad candidate."""
    try:
        yield
    except RegcliError as error:
        raise ValueError(str(error)) from error


def _has_named_columns(x: Any) -> bool:
    if not hasattr(x, "columns"):
        return False
    names = getattr(x, "column_names", x.columns)  # an Arrow table's columns are its values
    return all(isinstance(name, str) for name in names)


class _Estimator(BaseEstimator):  # type: ignore[misc]
    model_: regcli.Model
    """The fit, with its report."""

    def __init__(self, **options: Unpack[FitKeywords]) -> None:
        for name in options.keys() - _OPTIONS:
            raise TypeError(unknown_option("fit", name, _OPTIONS))
        for name in _OPTIONS:
            setattr(self, name, options.get(name))

    # scikit-learn reads an estimator's parameters from this.
    __init__.__signature__ = Signature(  # type: ignore[attr-defined]
        [Parameter("self", Parameter.POSITIONAL_OR_KEYWORD)]
        + [Parameter(name, Parameter.KEYWORD_ONLY, default=None) for name in _OPTIONS]
    )

    def _given(self) -> dict[str, Any]:
        return {name: value for name in _OPTIONS if (value := getattr(self, name)) is not None}

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "model_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = self._given().get("missing") == "impute"
        return tags

    def _frame(self, x: Any, reset: bool) -> pd.DataFrame:
        """Check the features and return them as a frame. In fitting, `reset` records their names.

        A table with named columns may hold labels, dates and gaps; an array holds numbers.
        """
        if _has_named_columns(x):
            frame = as_frame(x)
            validate_data(self, frame, reset=reset, skip_check_array=True)
        else:
            finite = "allow-nan" if self.__sklearn_tags__().input_tags.allow_nan else True
            fewest_rows = 2 if reset else 1
            array = validate_data(
                self, x, reset=reset, ensure_all_finite=finite, ensure_min_samples=fewest_rows
            )
            frame = as_frame(array, copy=reset)  # only a fit goes back to its rows
        if reset:
            self._columns = frame.columns
        return frame.set_axis(self._columns, axis=1)

    def _target(self, y: Any) -> Array:
        if y is None:
            raise ValueError(f"{type(self).__name__} requires y to be passed, but the target y is None.")
        return np.asarray(
            check_array(column_or_1d(y, warn=True), ensure_2d=False, dtype=None, input_name="y")
        )

    def _fit(self, frame: pd.DataFrame, y: Any, sample_weight: Any, options: dict[str, Any]) -> Self:
        """Fit the model. The target is called y, so that a formula can name it."""
        check_consistent_length(frame, y)
        target = pd.Series(y, frame.index, name=fresh_name("y", set(frame.columns)))
        if sample_weight is not None:
            if "weights" in options:
                raise ValueError("Give either sample_weight or weights, not both.")
            weights = column_or_1d(np.asarray(sample_weight, dtype=float))
            check_consistent_length(frame, weights)
            if not weights.any():
                raise ValueError("Every sample weight is zero.")
            options["weights"] = fresh_name("sample_weight", set(frame.columns))
            frame = frame.assign(**{options["weights"]: weights})
        with _as_value_errors():
            self.model_ = regcli.fit(frame, target, **options)
            convergence = self.model_.fitted.result.convergence
        self.n_iter_ = convergence.iterations if convergence and convergence.iterations else 1
        return self

    def _predictions(self, x: Any) -> pd.DataFrame:
        """Predict every row. As in a fold, a term that training could not determine has no effect."""
        check_is_fitted(self)
        fitted = self.model_.fitted
        with _as_value_errors():
            lenient = regcli.Model(replace(fitted, predictor=fitted.predictor.as_in_validation()))
            predictions = lenient.predict(self._frame(x, reset=False))
        if predictions["prediction"].isna().any():
            causes = " ".join(notice["message"] for notice in predictions.attrs["notices"])
            raise ValueError(f'{causes} For gaps and unseen levels, set missing="impute".')
        return predictions


class Regressor(RegressorMixin, _Estimator):  # type: ignore[misc]
    """Predicts a number. The keywords are the options of `regcli.fit`."""

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        frame = self._frame(X, reset=True)
        given = self._given()
        usual = {} if given.get("curve") or given.get("exposure") else {"method": "ols"}
        if len(frame) <= frame.shape[1] and not given:  # as LinearRegression does
            usual["solver"] = "svd"
        return self._fit(frame, self._target(y).astype(float), sample_weight, usual | given)

    def predict(self, X: Any) -> Array:
        predictions = self._predictions(X)
        if self.model_.fitted.result.classes:
            # gam takes a target of 0 and 1 for classes, whose mean is the second's probability.
            return np.asarray(predictions.iloc[:, -1])
        return np.asarray(predictions["prediction"])


class Classifier(ClassifierMixin, _Estimator):  # type: ignore[misc]
    """Predicts a class. The keywords are the options of `regcli.fit`."""

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        frame = self._frame(X, reset=True)
        y = self._target(y)
        check_classification_targets(y)
        self.classes_, codes = np.unique(y, return_inverse=True)
        options = self._given()
        if len(frame) <= frame.shape[1] and not options:  # as LogisticRegression does; too few to tune on
            options = {"penalty": "ridge", "lambda_": 1.0}
        if options.get("classes") is not None:
            numbers = {str(label): number for number, label in enumerate(self.classes_)}
            options["classes"] = [numbers.get(str(label), label) for label in items(options["classes"])]
        elif options.get("method") == "ordinal" and isinstance(self.classes_[0], str):
            raise ValueError(f"ordinal needs `classes` from lowest to highest: {self.classes_.tolist()}")
        # Classes go by their numbers, since a label such as "NA" would be read as a gap.
        return self._fit(frame, pd.Categorical(codes), sample_weight, options)

    def predict_proba(self, X: Any) -> Array:
        predictions = self._predictions(X)
        names = [f"p_{number}" for number in range(len(self.classes_))]
        return np.asarray(predictions.reindex(columns=names, fill_value=0.0))

    def predict(self, X: Any) -> Array:
        probabilities = self.predict_proba(X)
        return np.asarray(self.classes_[probabilities.argmax(axis=1)])
