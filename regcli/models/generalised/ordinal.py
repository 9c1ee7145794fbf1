"""The proportional odds model, as MASS::polr.

Output k is the log odds of a class above k. The outputs share their slopes, and each has an intercept of its
own, which is minus polr's threshold. A row's likelihood depends on only the two outputs on either side of its
class.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from regcli.core.errors import DataError, UsageError
from regcli.core.options.spec import Spec
from regcli.core.report import Expression
from regcli.core.text import is_plain_number, quoted, shell_list
from regcli.design.training.dataset import Dataset
from regcli.models.generalised.glm import Generalised
from regcli.models.sandwich.scores import Scores
from regcli.numerics.arrays import Array, Batch
from regcli.numerics.families import Family, Place, linear_predictor
from regcli.numerics.links import Logit
from regcli.numerics.solvers.objective import DevianceLoss, Loss, Point, Reduce, weighted_products

_CERTAIN = 700.0
"""Log odds that make a probability 1, in place of infinity."""


class Cumulative(Family):
    """Ordered classes. Derivatives are by the two outputs that bound a row's class.

    The first, `at_least`, is the log odds of that class or a higher one. The second, `above`, is the log odds
    of a higher one. The class's probability is the difference of their means, which is also the product

        mean(at_least) · mean(−above) · (1 − exp(above − at_least)).

    The product keeps its digits in the tails. It holds only for the logit, so no other link is allowed.
    """

    link: Logit

    distribution = "cumulative"
    links = (Logit,)
    canonical_link = Logit
    classifies = True

    def predict(self, eta: Array) -> Array:
        infinity = np.full((1, eta.shape[1]), np.inf)
        return np.exp(self.log_probability(np.vstack([infinity, eta]), np.vstack([eta, -infinity])))

    def prediction_slopes(self, eta: Array) -> Array:
        """A rise in output k moves probability from class k to class k + 1."""
        outputs = len(eta)
        moves = np.eye(outputs + 1, outputs, -1) - np.eye(outputs + 1, outputs)
        return np.asarray(moves[:, :, None] * self.link.slope(eta))

    def expressions(self, eta: Sequence[Expression]) -> list[Expression]:
        above = [self.link.mean_expression(output) for output in eta]
        between = [["-", *pair] for pair in pairwise(above)]
        return [self.link.complement_expression(eta[0]), *between, above[-1]]

    def log_probability(self, at_least: Array, above: Array) -> Array:
        of_gap = np.log(-np.expm1(above - at_least))
        return np.asarray(self.link.log_mean(at_least) + self.link.log_mean(-above) + of_gap)

    def score_by_bounds(self, at_least: Array, above: Array) -> Array:
        """Return the derivatives of the log probability by the two bounds, as (2, rows)."""
        of_gap = 1 / np.expm1(at_least - above)
        return np.array([self.link.log_slope(at_least) + of_gap, -self.link.log_slope(-above) - of_gap])

    def curvature_by_bounds(self, at_least: Array, above: Array) -> Array:
        """Return minus the second derivatives of the log probability, as (2, 2, rows)."""
        gap_slope = 1 / np.expm1(at_least - above)
        of_gap = gap_slope * (1 + gap_slope)
        return np.array(
            [[self.link.log_bend(at_least) + of_gap, -of_gap], [-of_gap, self.link.log_bend(above) + of_gap]]
        )

    @staticmethod
    def _bounds(y: Array, eta: Array) -> tuple[Array, Array]:
        """Return each row's `at_least` and `above`, of which the end classes have one that is infinite."""
        classes = y.astype(np.intp)
        rows = np.arange(len(y))
        last_output = len(eta) - 1
        at_least = np.where(classes > 0, eta[classes - 1, rows], np.inf)
        above = np.where(classes <= last_output, eta[np.minimum(classes, last_output), rows], -np.inf)
        return at_least, above

    def deviance(self, y: Array, eta: Array) -> Array:
        return -2 * self.log_probability(*self._bounds(y, eta))

    def score(self, y: Array, eta: Array) -> Array:
        return self.score_by_bounds(*self._bounds(y, eta))

    def information(self, y: Array, eta: Array) -> Array:
        return self.curvature_by_bounds(*self._bounds(y, eta))

    def left_sides(self, target: str, classes: Sequence[str]) -> list[str]:
        return [self.link.written(f"P({target} > {label})") for label in classes[:-1]]

    def meaning(self, classes: Sequence[str]) -> str | None:
        return f"Coefficients are log odds of a higher class, from {classes[0]} up to {classes[-1]}."

    def places(self, terms: Sequence[str], classes: Sequence[str]) -> Iterator[Place]:
        yield from (Place(term, row) for row, term in enumerate(terms) if row)
        for output, pair in enumerate(pairwise(classes)):
            yield Place("|".join(pair), 0, output, sign=-1, has_ratio=False)


class _Derivatives(NamedTuple):
    """Sums over the rows. A "cut" is the intercept between two classes, and the "terms" are [1 x]."""

    cut_score: Array
    term_score: Array
    cut_with_itself: Array
    cut_with_next: Array
    cuts_with_terms: Array
    among_terms: Array


@dataclass(frozen=True)
class _ThresholdLoss(Loss):
    """The deviance over 2n. w holds the cuts between the classes that occur, and then the slopes."""

    reduce: Reduce
    count: int
    family: Cumulative
    basis: Array
    """It turns the slopes in w into coefficients of [1 x]."""
    ranks: Array
    """Each class's position among those that occur."""

    def at(self, w: Array, order: int) -> Point:
        cut_count = len(w) - self.basis.shape[1]
        cuts = w[:cut_count]
        if (np.diff(cuts) >= 0).any():  # some class would have no positive probability
            return Point(w, np.inf)
        intercepts = np.r_[np.inf, cuts, -np.inf]
        slopes = (self.basis @ w[cut_count:])[:, None]

        def sums(rows: Batch) -> tuple[Array, ...]:
            eta = linear_predictor(rows, slopes)[0]
            rank = self.ranks[rows.y.astype(np.intp)]
            at_least = eta + intercepts[rank]
            above = eta + intercepts[rank + 1]
            loss = np.array(-rows.total(self.family.log_probability(at_least, above)))
            if order == 0:
                return (loss,)
            return (loss, *self._derivatives(rows, rank, at_least, above, cut_count))

        loss, *derivatives = (total / self.count for total in self.reduce(sums))
        if order == 0:
            return Point(w, float(loss))
        return Point(w, float(loss), *self._gradient_and_hessian(_Derivatives(*derivatives)))

    def _derivatives(
        self, rows: Batch, rank: Array, at_least: Array, above: Array, cut_count: int
    ) -> _Derivatives:
        """A row of rank r has cut r − 1 in its `at_least`, cut r in its `above`, and the terms in both."""
        score = rows.weigh(self.family.score_by_bounds(at_least, above))
        curvature = rows.weigh(self.family.curvature_by_bounds(at_least, above))

        def by_rank(values: Array) -> Array:
            return np.bincount(rank, values, cut_count + 1)

        def by_cut(of_at_least: Array, of_above: Array) -> Array:
            return np.asarray(by_rank(of_at_least)[1:] + by_rank(of_above)[:-1])

        bound_with_eta = curvature.sum(axis=1)
        cut = np.arange(cut_count)[:, None]
        cut_with_eta = np.where(rank == cut + 1, bound_with_eta[0], 0)
        cut_with_eta += np.where(rank == cut, bound_with_eta[1], 0)
        return _Derivatives(
            cut_score=by_cut(*score),
            term_score=np.r_[score.sum(), score.sum(axis=0) @ rows.x],
            cut_with_itself=by_cut(curvature[0, 0], curvature[1, 1]),
            cut_with_next=by_rank(curvature[0, 1])[1:-1],
            cuts_with_terms=np.column_stack([by_cut(*bound_with_eta), cut_with_eta @ rows.x]),
            among_terms=weighted_products(rows.x, bound_with_eta.sum(axis=0)[None, None])[0, 0],
        )

    def _gradient_and_hessian(self, means: _Derivatives) -> tuple[Array, Array]:
        basis = self.basis
        gradient = -np.r_[means.cut_score, means.term_score @ basis]
        beside = means.cut_with_next
        among_cuts = np.diag(means.cut_with_itself) + np.diag(beside, 1) + np.diag(beside, -1)
        cuts_with_slopes = means.cuts_with_terms @ basis
        among_slopes = basis.T @ means.among_terms @ basis
        return gradient, np.block([[among_cuts, cuts_with_slopes], [cuts_with_slopes.T, among_slopes]])


class _BoundsScores(Scores):
    """Scores that are by the two outputs that bound each row's class, and not by every output."""

    def whitened_terms(self, batch: Batch) -> Array:
        roots = self._whitening.roots
        of_slopes = batch.x @ roots[0, 1:]
        classes = batch.y.astype(np.intp)
        outputs = np.clip([classes - 1, classes], 0, len(roots) - 1)  # an infinite bound has no derivatives
        return np.asarray(of_slopes + roots[outputs, 0])


class Ordinal(Generalised):
    """Here w holds the cuts between the classes that occur, and then the slopes, which all outputs share."""

    _scores_type = _BoundsScores
    _responses = 1

    def __init__(self, data: Dataset, spec: Spec) -> None:
        super().__init__(data, spec)
        name = quoted(data.design.target.name)
        classes = data.design.classes
        if not data.design.intercept:
            raise UsageError(
                "The thresholds of ordinal stand in for the intercept, so it cannot be left out."
            )
        if len(classes) < 3:
            raise DataError(
                f"ordinal needs three classes or more, and {name} has two. Use --method logistic."
            )
        target = data.design.target
        is_ordered = target.name in data.training.roles.first_levels or target.bands
        if not is_ordered and not all(map(is_plain_number, classes)):
            raise UsageError(
                f"ordinal needs the classes of {name} from lowest to highest. "
                f"Put these in order: --classes {shell_list(classes)}"
            )

    @property
    def family(self) -> Cumulative:
        return Cumulative(Logit())

    @property
    def outputs(self) -> int:
        return self.data.classes - 1

    @cached_property
    def _class_weights(self) -> Array:
        """The total weight of each class.

        A fold may lack a rare class, which then has no cut and a probability of 0.
        """
        classes = self.data.classes
        return self.data.reduce(lambda rows: np.bincount(rows.y.astype(np.intp), rows.weights, classes))

    @cached_property
    def _cuts_below(self) -> Array:
        """For each class, how many of the cuts lie below it. It is −1 below the first class that occurs."""
        return np.cumsum(self._class_weights > 0) - 1

    @property
    def _cut_count(self) -> int:
        return int(self._cuts_below[-1])

    def _like_w(self, values: Array) -> Array:
        return np.concatenate([np.repeat(values[:1], self._cut_count), values[1:][self._kept]])

    @cached_property
    def _null_start(self) -> Array:
        weights = self._class_weights[self._class_weights > 0]
        weight_below = weights.cumsum()[:-1]
        cuts = np.log((weights.sum() - weight_below) / weight_below) - self._means.offset
        slopes = np.zeros(self._route.basis.shape[1] - 1)
        return np.concatenate([cuts, slopes])

    def _loss(
        self, family: Family, reduce: Reduce, count: int, kind: Callable[..., Loss] = DevianceLoss
    ) -> Loss:
        """As in polr, the information is the observed one, so one loss serves for every `kind`."""
        reduce, basis = self._route.pass_over(reduce)
        return _ThresholdLoss(reduce, count, self.family, basis[:, 1:], self._cuts_below)

    def _to_design(self, directions: Array) -> Array:
        cuts = directions[: self._cut_count]
        slopes = directions[self._cut_count :]
        no_cut = np.zeros((1, directions.shape[1]))
        intercepts = np.vstack([no_cut, cuts, no_cut])[self._cuts_below[:-1] + 1]
        shared = self._route.basis[:, 1:] @ slopes
        by_output = np.repeat(shared[None], self.outputs, axis=0)
        by_output[:, 0] += intercepts
        return np.asarray(by_output.reshape(-1, directions.shape[1]))

    def _coefficients(self, w: Array) -> Array:
        """An output below or above all the classes that occur has no cut: its answer is certain."""
        coefficients = super()._coefficients(w)
        cuts_below = self._cuts_below[:-1]
        coefficients[0, cuts_below < 0] += _CERTAIN
        coefficients[0, cuts_below == self._cut_count] -= _CERTAIN
        return coefficients
