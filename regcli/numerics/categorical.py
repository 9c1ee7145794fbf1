"""The families of classes and proportions. Their links must be symmetric: mean(−eta) = 1 − mean(eta)."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from regcli.core.report import Expression
from regcli.numerics.arrays import Array, Batch
from regcli.numerics.families import Family, Place
from regcli.numerics.links import Logit

_ONE = ["number", 1]


def negated(eta: Expression) -> Expression:
    return ["*", ["number", -1], eta]


class Binomial(Family):
    """Two classes, of which the second is the event. A row's own class has the probability mean(±eta)."""

    distribution = "binomial"
    classifies = True
    canonical_link = Logit

    def predict(self, eta: Array) -> Array:
        return self.link.mean(np.vstack([-eta, eta]))

    def prediction_slopes(self, eta: Array) -> Array:
        slope = self.link.slope(eta)
        return np.array([-slope, slope])

    def expressions(self, eta: Sequence[Expression]) -> list[Expression]:
        return [self.link.mean_expression(side) for side in (negated(eta[0]), eta[0])]

    def deviance(self, y: Array, eta: Array) -> Array:
        return -2 * self.link.log_mean((2 * y - 1) * eta[0])

    def score(self, y: Array, eta: Array) -> Array:
        sign = 2 * y - 1
        return np.asarray(sign * self.link.log_slope(sign * eta))

    def information(self, y: Array, eta: Array) -> Array:
        return (self.link.log_slope(eta) * self.link.log_slope(-eta))[None]

    def curvature(self, y: Array, eta: Array) -> Array:
        return self.link.log_bend((2 * y - 1) * eta)[None]

    def information_slope(self, eta: Array, matrix: Array) -> Array:
        return np.asarray(-np.tanh(eta / 2) * self.link.log_bend(eta) * matrix[0])

    def left_sides(self, target: str, classes: Sequence[str]) -> list[str]:
        reference, event = classes
        return [
            f"log(P({event}) / P({reference}))" if self.is_canonical else self.link.written(f"P({event})")
        ]

    def meaning(self, classes: Sequence[str]) -> str | None:
        scale = "log odds" if self.is_canonical else f"{self.link.name}s"
        return f"Coefficients are {scale} of {classes[1]} against {classes[0]}."


class GroupedBinomial(Family):
    """The share of successes among as many trials as the row's weight. Each trial is a binomial row."""

    distribution = "grouped binomial"
    dispersion = "at least 1"
    bounds = 0, 1
    canonical_link = Logit

    @property
    def _trial(self) -> Binomial:
        return Binomial(self.link)

    @staticmethod
    def _over_trials(function: Callable[[Array, Array], Array], y: Array, eta: Array) -> Array:
        return np.asarray(y * function(np.ones(()), eta) + (1 - y) * function(np.zeros(()), eta))

    @staticmethod
    def _entropy(y: Array) -> Array:
        return -sum(share * np.log(np.where(share > 0, share, 1)) for share in (y, 1 - y))  # type: ignore[return-value]

    def variance(self, mean: Array) -> Array:
        return np.asarray(mean * (1 - mean))

    def deviance(self, y: Array, eta: Array) -> Array:
        return np.asarray(self._over_trials(self._trial.deviance, y, eta) - 2 * self._entropy(y))

    def score(self, y: Array, eta: Array) -> Array:
        return self._over_trials(self._trial.score, y, eta)

    def information(self, y: Array, eta: Array) -> Array:
        return self._trial.information(y, eta)

    def curvature(self, y: Array, eta: Array) -> Array:
        return self._over_trials(self._trial.curvature, y, eta)

    def information_slope(self, eta: Array, matrix: Array) -> Array:
        return self._trial.information_slope(eta, matrix)

    def saturated(self, rows: Batch, scale: float) -> float:
        from scipy.special import betaln

        trials = rows.once().weigh(np.ones(len(rows)))
        successes = trials * rows.y
        log_ways = -np.log1p(trials) - betaln(successes + 1, trials - successes + 1)
        return float(rows.repeat(log_ways - trials * self._entropy(rows.y)).sum())


@dataclass(frozen=True)
class Multinomial(Family):
    reference: bool
    """Whether the first class's eta is fixed at zero, and so is no output."""

    distribution = "multinomial"
    classifies = True
    canonical_link = Logit

    @property
    def _first_output(self) -> int:
        return int(self.reference)

    @property
    def ratio(self) -> str | None:
        return super().ratio if self.reference else None

    def _from_the_largest(self, eta: Array) -> Array:
        """Every class's score, less the row's largest, so that none overflows."""
        scores = np.vstack([np.zeros((1, eta.shape[1])), eta]) if self.reference else eta
        return np.asarray(scores - scores.max(axis=0))

    def predict(self, eta: Array) -> Array:
        odds = np.exp(self._from_the_largest(eta))
        odds *= 1 / odds.sum(axis=0)
        return np.asarray(odds)

    def prediction_slopes(self, eta: Array) -> Array:
        shares = self.predict(eta)
        slopes: Array = shares[:, None] * (np.eye(len(shares))[:, :, None] - shares)
        return slopes[:, self._first_output :]

    def expressions(self, eta: Sequence[Expression]) -> list[Expression]:
        scores = [["number", 0], *eta] if self.reference else eta
        return [["/", _ONE, ["sum", *(["exp", ["-", other, own]] for other in scores)]] for own in scores]

    def deviance(self, y: Array, eta: Array) -> Array:
        scores = self._from_the_largest(eta)
        return np.asarray(
            2 * (np.log(np.exp(scores).sum(axis=0)) - scores[y.astype(np.intp), np.arange(len(y))])
        )

    def score(self, y: Array, eta: Array) -> Array:
        residuals = -self.predict(eta)
        residuals[y.astype(np.intp), np.arange(len(y))] += 1
        return residuals[self._first_output :]

    def information(self, y: Array, eta: Array) -> Array:
        return self.prediction_slopes(eta)[self._first_output :]

    def curvature_parts(self, y: Array, eta: Array) -> tuple[Array, Array]:
        shares = self.predict(eta)[self._first_output :]
        return shares, shares

    def information_slope(self, eta: Array, matrix: Array) -> Array:
        shares = self.predict(eta)[self._first_output :]
        by_share = np.einsum("kkn->kn", matrix) - 2 * np.einsum("kln,ln->kn", matrix, shares)
        return np.asarray(shares * (by_share - (shares * by_share).sum(axis=0)))

    def left_sides(self, target: str, classes: Sequence[str]) -> list[str]:
        if self.reference:
            return [f"log(P({label}) / P({classes[0]}))" for label in classes[1:]]
        return [f"score({label})" for label in classes]

    def meaning(self, classes: Sequence[str]) -> str | None:
        events = classes[1] if len(classes) == 2 else "each class"
        return f"Coefficients are log odds of {events} against {classes[0]}." if self.reference else None

    def places(self, terms: Sequence[str], classes: Sequence[str]) -> Iterator[Place]:
        for output, label in enumerate(classes[self._first_output :]):
            yield from (Place(term, row, output, label) for row, term in enumerate(terms))
