"""The proportional odds model, as MASS::polr.

Output k is the log odds of a class above k. The outputs share their slopes, and each has an intercept of its
own, which is minus polr's threshold. A row's likelihood depends on only the two outputs on either side of its
class.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from regcli.core.errors import DataError, UsageError
from regcli.core.options.spec import Spec
from regcli.core.report import Expression
from regcli.core.text import is_plain_number, quoted, shell_list
from regcli.design.training.dataset import Dataset
from regcli.models.generalised.glm import Generalised
from regcli.models.sandwich.scores import Scores
from regcli.numerics.arrays import Array, Batch
from regcli.numerics.categorical import negated
from regcli.numerics.families import Family, Place, linear_predictor
from regcli.numerics.links import Logit
from regcli.numerics.solvers.objective import DevianceLoss, Loss, Point, Reduce, weighted_products

_CERTAIN = 700.0
"""Log odds that make a probability 1, in place of infinity."""


class Cumulative(Family):
    """Its derivatives are by the two outputs that bound a row's class, the lower threshold's first.

    With those outputs a > b, the class's probability is mean(a) · mean(−b) · (1 − exp(b − a)).
    """

    distribution = "cumulative"
    classifies = True
    canonical_link = Logit

    def predict(self, eta: Array) -> Array:
        edge = np.full((1, eta.shape[1]), np.inf)
        return np.exp(self.log_share(np.vstack([edge, eta]), np.vstack([eta, -edge])))

    def prediction_slopes(self, eta: Array) -> Array:
        """A rise in output k moves probability from class k to class k + 1."""
        moves = np.eye(len(eta) + 1, len(eta), -1) - np.eye(len(eta) + 1, len(eta))
        return np.asarray(moves[:, :, None] * self.link.slope(eta))

    def expressions(self, eta: Sequence[Expression]) -> list[Expression]:
        above = [self.link.mean_expression(output) for output in eta]
        between = (["-", *pair] for pair in pairwise(above))
        return [self.link.mean_expression(negated(eta[0])), *between, above[-1]]

    def log_share(self, a: Array, b: Array) -> Array:
        return np.asarray(self.link.log_mean(a) + self.link.log_mean(-b) + np.log(-np.expm1(b - a)))

    def slopes(self, a: Array, b: Array) -> Array:
        """Of the log share, as (2, rows)."""
        pull = 1 / np.expm1(a - b)
        return np.array([self.link.log_slope(a) + pull, -self.link.log_slope(-b) - pull])

    def bends(self, a: Array, b: Array) -> Array:
        """Minus its second derivatives, as (2, 2, rows)."""
        pull = 1 / np.expm1(a - b)
        shared = pull * (1 + pull)
        return np.array(
            [[self.link.log_bend(a) + shared, -shared], [-shared, self.link.log_bend(b) + shared]]
        )

    @staticmethod
    def _bounds(y: Array, eta: Array) -> tuple[Array, Array]:
        classes, rows, last = y.astype(np.intp), np.arange(len(y)), len(eta) - 1
        a = np.where(classes > 0, eta[classes - 1, rows], np.inf)
        return a, np.where(classes <= last, eta[np.minimum(classes, last), rows], -np.inf)

    def deviance(self, y: Array, eta: Array) -> Array:
        return -2 * self.log_share(*self._bounds(y, eta))

    def score(self, y: Array, eta: Array) -> Array:
        return self.slopes(*self._bounds(y, eta))

    def information(self, y: Array, eta: Array) -> Array:
        return self.bends(*self._bounds(y, eta))

    def left_sides(self, target: str, classes: Sequence[str]) -> list[str]:
        return [self.link.written(f"P({target} > {label})") for label in classes[:-1]]

    def meaning(self, classes: Sequence[str]) -> str | None:
        return f"Coefficients are log odds of a higher class, from {classes[0]} up to {classes[-1]}."

    def places(self, terms: Sequence[str], classes: Sequence[str]) -> Iterator[Place]:
        yield from (Place(term, row) for row, term in enumerate(terms) if row)
        for output, pair in enumerate(pairwise(classes)):
            yield Place("|".join(pair), 0, output, sign=-1, has_ratio=False)


@dataclass(frozen=True)
class _ThresholdLoss(Loss):
    """D/2n, for w that holds the intercepts between the classes that occur, and then the slopes."""

    reduce: Reduce
    count: int
    family: Cumulative
    basis: Array
    """For the slopes alone."""
    ranks: Array
    """Each class's position among those that occur."""

    def at(self, w: Array, order: int) -> Point:
        cuts, basis = len(w) - self.basis.shape[1], self.basis
        if (np.diff(w[:cuts]) >= 0).any():
            return Point(w, np.inf)
        intercepts, slopes = np.r_[np.inf, w[:cuts], -np.inf], (basis @ w[cuts:])[:, None]

        def sums(rows: Batch) -> tuple[Array, ...]:
            eta, rank = linear_predictor(rows, slopes)[0], self.ranks[rows.y.astype(np.intp)]
            bounds = eta + intercepts[rank], eta + intercepts[rank + 1]
            value = np.array(-rows.total(self.family.log_share(*bounds)))
            if order == 0:
                return (value,)
            score, bends = rows.weigh(self.family.slopes(*bounds)), rows.weigh(self.family.bends(*bounds))

            def by_cut(pair: Array) -> Array:
                """Sums for each intercept, from values for each row's two bounds."""
                return np.asarray(
                    np.bincount(rank, pair[0], cuts + 1)[1:] + np.bincount(rank, pair[1], cuts + 1)[:-1]
                )

            along_eta, cut = bends.sum(axis=1), np.arange(cuts)[:, None]
            with_cuts = np.where(rank == cut + 1, along_eta[0], 0) + np.where(rank == cut, along_eta[1], 0)
            return (
                value,
                by_cut(score),
                np.r_[score.sum(), score.sum(axis=0) @ rows.x],
                by_cut(bends[[0, 1], [0, 1]]),
                np.bincount(rank, bends[0, 1], cuts + 1)[1:-1],
                np.column_stack([by_cut(along_eta), with_cuts @ rows.x]),
                weighted_products(rows.x, along_eta.sum(axis=0)[None, None])[0, 0],
            )

        value, *derivatives = (part / self.count for part in self.reduce(sums))
        if not derivatives:
            return Point(w, float(value))
        cut_score, slope_score, diagonal, beside, mixed, products = derivatives
        among_cuts = np.diag(diagonal) + np.diag(beside, 1) + np.diag(beside, -1)
        hessian = np.block([[among_cuts, mixed @ basis], [(mixed @ basis).T, basis.T @ products @ basis]])
        return Point(w, float(value), -np.r_[cut_score, slope_score @ basis], hessian)


class _BoundsScores(Scores):
    def whitened_terms(self, batch: Batch) -> Array:
        blocks = self._whitening.roots
        shared, classes = batch.x @ blocks[0, 1:], batch.y.astype(np.intp)
        outputs = np.clip([classes - 1, classes], 0, len(blocks) - 1)  # an infinite bound has no derivatives
        return np.asarray(shared + blocks[outputs, 0])


class Ordinal(Generalised):
    _scores_type = _BoundsScores
    _responses = 1

    def __init__(self, data: Dataset, spec: Spec) -> None:
        super().__init__(data, spec)
        name, classes = quoted(data.design.target.name), data.design.classes
        if not data.design.intercept:
            raise UsageError(
                "The thresholds of ordinal stand in for the intercept, so it cannot be left out."
            )
        if len(classes) < 3:
            raise DataError(
                f"ordinal needs three classes or more, and {name} has two. Use --method logistic."
            )
        if not spec.columns.classes and not all(map(is_plain_number, classes)):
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
        """A fold may lack a rare class. It then has no threshold of its own, and a probability of 0."""
        classes = self.data.classes
        return self.data.reduce(lambda rows: np.bincount(rows.y.astype(np.intp), rows.weights, classes))

    @cached_property
    def _cuts_below(self) -> Array:
        """For each class, how many of the intercepts in w lie below it; −1 below the first that occurs."""
        return np.cumsum(self._class_weights > 0) - 1

    @property
    def _cuts(self) -> int:
        return int(self._cuts_below[-1])

    def _like_w(self, values: Array) -> Array:
        return np.concatenate([np.repeat(values[:1], self._cuts), values[1:][self._kept]])

    @cached_property
    def _null_start(self) -> Array:
        weights = self._class_weights[self._class_weights > 0]
        below = weights.cumsum()[:-1]
        intercepts = np.log((weights.sum() - below) / below) - self._mean_target_and_offset()[1]
        return np.asarray(np.r_[intercepts, np.zeros(self._basis.shape[1] - 1)])

    def _loss(
        self, family: Family, reduce: Reduce, count: int, kind: Callable[..., Loss] = DevianceLoss
    ) -> Loss:
        reduce, basis = self._in_coordinates(reduce)
        return _ThresholdLoss(reduce, count, self.family, basis[:, 1:], self._cuts_below)

    def _to_design(self, directions: Array) -> Array:
        ends = np.zeros((1, directions.shape[1]))
        intercepts = np.vstack([ends, directions[: self._cuts], ends])[self._cuts_below[:-1] + 1]
        by_output = np.repeat((self._basis[:, 1:] @ directions[self._cuts :])[None], self.outputs, axis=0)
        by_output[:, 0] += intercepts
        return np.asarray(by_output.reshape(-1, directions.shape[1]))

    def _values(self, w: Array) -> Array:
        values, cuts_below = super()._values(w), self._cuts_below[:-1]
        values[0] += np.where(cuts_below < 0, _CERTAIN, 0) - np.where(cuts_below == self._cuts, _CERTAIN, 0)
        return values
