"""The families of classes and proportions."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from regcli.core.report import Expression
from regcli.numerics.arrays import Array, Batch
from regcli.numerics.families import CurvatureParts, Family, Place
from regcli.numerics.links import Logit, ProbabilityLink

_EVENT = np.ones(())
_NO_EVENT = np.zeros(())


class Binomial(Family):
    """Two classes, of which the second is the event. The link need not be symmetric."""

    link: ProbabilityLink

    distribution = "binomial"
    links = (ProbabilityLink,)
    canonical_link = Logit
    classifies = True

    def predict(self, eta: Array) -> Array:
        return np.vstack([self.link.complement(eta), self.link.mean(eta)])

    def prediction_slopes(self, eta: Array) -> Array:
        slope = self.link.slope(eta)
        return np.array([-slope, slope])

    def expressions(self, eta: Sequence[Expression]) -> list[Expression]:
        return [self.link.complement_expression(eta[0]), self.link.mean_expression(eta[0])]

    def deviance(self, y: Array, eta: Array) -> Array:
        return -2 * self.link.log_probability(y, eta[0])

    def score(self, y: Array, eta: Array) -> Array:
        return self.link.log_probability_slope(y, eta)

    def information(self, y: Array, eta: Array) -> Array:
        """Return (dμ/deta)² / (μ(1 − μ)), as minus the product of the two outcomes' scores."""
        return (-self.score(_EVENT, eta) * self.score(_NO_EVENT, eta))[None]

    def curvature(self, y: Array, eta: Array) -> Array:
        return self.link.log_probability_bend(y, eta)[None]

    def information_slope(self, eta: Array, matrix: Array) -> Array:
        """Under the logit the information is μ(1 − μ), and its slope is 1 − 2μ = −tanh(eta/2) times that."""
        return np.asarray(-np.tanh(eta / 2) * self.link.log_bend(eta) * matrix[0])

    def left_sides(self, target: str, classes: Sequence[str]) -> list[str]:
        reference, event = classes
        if self.is_canonical:
            return [f"log(P({event}) / P({reference}))"]
        return [self.link.written(f"P({event})")]

    def meaning(self, classes: Sequence[str]) -> str | None:
        reference, event = classes
        return f"Coefficients are {self.link.scale_name} of {event} against {reference}."


class GroupedBinomial(Family):
    """The share of successes among as many trials as the row's weight. Each trial is a binomial row."""

    distribution = "grouped binomial"
    dispersion = "at least 1"
    bounds = (0, 1)
    links = (ProbabilityLink,)
    canonical_link = Logit

    @property
    def _trial(self) -> Binomial:
        return Binomial(self.link)

    @staticmethod
    def _over_trials(function: Callable[[Array, Array], Array], y: Array, eta: Array) -> Array:
        """Average a function of one trial's outcome over trials of which the share y are successes."""
        return np.asarray(y * function(_EVENT, eta) + (1 - y) * function(_NO_EVENT, eta))

    @staticmethod
    def _entropy(y: Array) -> Array:
        """Return minus the log likelihood, per trial, of a perfect fit."""
        return np.asarray(-(_times_its_log(y) + _times_its_log(1 - y)))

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


def _times_its_log(share: Array) -> Array:
    """Return share · log(share), which is 0 at 0."""
    return np.asarray(share * np.log(np.where(share > 0, share, 1)))


@dataclass(frozen=True)
class Multinomial(Family):
    """Several classes, each with a probability in proportion to the exponential of its eta."""

    reference: bool
    """Whether the first class's eta is fixed at zero, and so is no output."""

    distribution = "multinomial"
    links = (Logit,)
    canonical_link = Logit
    classifies = True

    @property
    def _first_output(self) -> int:
        """The first class that has an output."""
        return 1 if self.reference else 0

    @property
    def ratio(self) -> str | None:
        return super().ratio if self.reference else None

    def _from_the_largest(self, eta: Array) -> Array:
        """Return every class's eta less the row's largest, so that no exponential overflows."""
        if self.reference:
            eta = np.vstack([np.zeros((1, eta.shape[1])), eta])
        return np.asarray(eta - eta.max(axis=0))

    def predict(self, eta: Array) -> Array:
        odds = np.exp(self._from_the_largest(eta))
        odds *= 1 / odds.sum(axis=0)
        return np.asarray(odds)

    def prediction_slopes(self, eta: Array) -> Array:
        probabilities = self.predict(eta)
        identity = np.eye(len(probabilities))[:, :, None]
        slopes: Array = probabilities[:, None] * (identity - probabilities)
        return slopes[:, self._first_output :]

    def expressions(self, eta: Sequence[Expression]) -> list[Expression]:
        every_eta = [["number", 0], *eta] if self.reference else eta

        def probability(class_eta: Expression) -> Expression:
            odds_against = [["exp", ["-", other, class_eta]] for other in every_eta]
            return ["/", ["number", 1], ["sum", *odds_against]]

        return [probability(class_eta) for class_eta in every_eta]

    def deviance(self, y: Array, eta: Array) -> Array:
        log_odds = self._from_the_largest(eta)
        of_observed_class = log_odds[y.astype(np.intp), np.arange(len(y))]
        return np.asarray(2 * (np.log(np.exp(log_odds).sum(axis=0)) - of_observed_class))

    def score(self, y: Array, eta: Array) -> Array:
        residuals = -self.predict(eta)
        residuals[y.astype(np.intp), np.arange(len(y))] += 1
        return residuals[self._first_output :]

    def information(self, y: Array, eta: Array) -> Array:
        return self.prediction_slopes(eta)[self._first_output :]

    def curvature_parts(self, y: Array, eta: Array) -> CurvatureParts:
        probabilities = self.predict(eta)[self._first_output :]
        return CurvatureParts(separate=probabilities, shared=probabilities)

    def information_slope(self, eta: Array, matrix: Array) -> Array:
        """The information is diag(p) − p·pᵀ. The chain rule leads from its slope by p to that by eta."""
        probabilities = self.predict(eta)[self._first_output :]
        by_probability = np.einsum("kkn->kn", matrix) - 2 * np.einsum("kln,ln->kn", matrix, probabilities)
        average = (probabilities * by_probability).sum(axis=0)
        return np.asarray(probabilities * (by_probability - average))

    def left_sides(self, target: str, classes: Sequence[str]) -> list[str]:
        if self.reference:
            return [f"log(P({label}) / P({classes[0]}))" for label in classes[1:]]
        return [f"score({label})" for label in classes]

    def meaning(self, classes: Sequence[str]) -> str | None:
        if not self.reference:
            return None
        events = classes[1] if len(classes) == 2 else "each class"
        return f"Coefficients are log odds of {events} against {classes[0]}."

    def places(self, terms: Sequence[str], classes: Sequence[str]) -> Iterator[Place]:
        for output, label in enumerate(classes[self._first_output :]):
            for row, term in enumerate(terms):
                yield Place(term, row, output, label)
