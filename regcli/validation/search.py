"""Each strategy as a sequence of feature sets, one of each size, found from training rows alone."""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import combinations

import numpy as np

from regcli.compute.arrays import Array, Batch, or_one
from regcli.compute.parallel import total
from regcli.core import limits, progress
from regcli.core.errors import DataError
from regcli.core.report import Json
from regcli.data.dataset import Dataset
from regcli.estimation.estimator import estimator_for
from regcli.linear.separation import SeparationError
from regcli.methods.glm import Generalised
from regcli.methods.penalised import Penalised
from regcli.options.registry import method_of
from regcli.stats import dependence, inference
from regcli.stats.subsets import Sweep, every_subset
from regcli.validation.held_out import as_loss, cross_validate, metric_of
from regcli.validation.tuning import tune

Features = tuple[str, ...]

MOST_EXHAUSTIVE = 20
MOST_EXHAUSTIVE_BY_REFITTING = 10


def on_features(data: Dataset, features: Features) -> Dataset:
    """Where a method would have nothing left to fit, the baseline stands in."""
    restricted, method = data.restricted(features), method_of(data.spec)
    bare = not restricted.width and bool(method.local or method.penalty or not data.design.intercept)
    return restricted.using(replace(data.spec, method="mean", solver="auto")) if bare else restricted


def toggled(features: Features, name: str) -> Features:
    return tuple(other for other in features if other != name) if name in features else (*features, name)


class Scorer:
    """An information criterion for sets of features, or held-out error where there is no likelihood."""

    def __init__(self, data: Dataset) -> None:
        self.data, self.criterion = data, "bic" if data.spec.criterion == "bic" else "aic"
        method, design = method_of(data.spec), data.design
        linear = not method.local and method.family in (None, "gaussian")
        self.by_squares = linear and not data.classes and method.metric is None
        self._needs = [{factor.name for factor in term} for term in design.terms]
        self.additive = all(len(term) == 1 for term in design.terms)
        uses = Counter(name for names in self._needs for name in names)
        self._only_term = {
            term[0].name: position
            for position, term in enumerate(design.terms)
            if len(term) == 1 == uses[term[0].name]
        }
        if self.by_squares:
            self.summary = data.summary if design.intercept else data.summary.uncentred()
            self._sweep = Sweep(self.summary.correlation, self.summary.squares[-1])

    def terms(self, features: Sequence[str]) -> Array:
        wanted = set(features)
        return np.array([names <= wanted for names in self._needs], dtype=bool)

    def of_squares(self, sse: Array, ranks: Array) -> Array:
        count, size = self.data.observations, ranks + self.data.design.intercept
        likelihood = inference.gaussian_log_likelihood(sse, count, self.summary.log_weights)
        # With no residual freedom the likelihood is infinite, and tells nothing.
        return np.where(
            size < count - 1, inference.criteria(likelihood, size + 1, count)[self.criterion], np.inf
        )

    def score(self, features: Features) -> float:
        if not self.by_squares:
            return self._refit(features)
        return float(self.of_squares(*map(np.array, self._sweep.score(self.terms(features)))))

    def move_to(self, features: Features) -> None:
        """Sets near these are then the quickest to score."""
        if self.by_squares:
            self._sweep.move_to(self.terms(features))

    def toggles(self, current: Features, names: Sequence[str]) -> Array:
        """The score after adding each of `names` to the current features, or taking it out."""
        scores = np.full(len(names), np.nan)
        self.move_to(current)
        single = [position for position, name in enumerate(names) if name in self._only_term]
        if self.by_squares and single:
            columns = np.array([self._only_term[names[position]] for position in single])
            scores[single] = self.of_squares(*self._sweep.toggles(columns))
        for position in progress.track(np.flatnonzero(np.isnan(scores)).tolist(), "Trying features"):
            scores[position] = self.score(toggled(current, names[position]))
        return scores

    def joint_moves(self, current: Features) -> list[Features]:
        """Variables that a formula uses only in an interaction must be able to enter together."""
        alone = {name for names in self._needs if len(names) == 1 for name in names}
        lacking = (names - set(current) for names in self._needs if not names <= alone)
        return list(dict.fromkeys(tuple(sorted(names)) for names in lacking if len(names) > 1))

    def unchanged(self, current: Features, scores: Array) -> Array:
        """Which toggles change nothing, because the other columns make up for that one."""
        return np.asarray(np.abs(scores - (self.score(current) if self.by_squares else np.nan)) < 1e-8)

    def _refit(self, features: Features) -> float:
        data = on_features(self.data, features)
        if not data.width and not data.design.intercept:
            return math.inf
        if method_of(self.data.spec).metric == "pinball":
            estimator = estimator_for(data)
            loss = estimator.training_errors(estimator.solve()).mean_loss("pinball")
            # The likelihood of the asymmetric Laplace law, less its constants.
            return self._criterion(-data.observations * np.log(loss), data.width + data.design.intercept)
        if not method_of(self.data.spec).family:
            tuning, metric = tune(data), metric_of(data)
            return (
                float(tuning.losses.min())
                if tuning.names
                else as_loss(total(cross_validate(data)).metrics()[metric], metric)
            )
        figures, size = _likelihood(data)
        if self._dispersion > 1 or "log_likelihood" not in figures:
            return self._criterion(-figures["deviance"] / (2 * self._dispersion), size)
        return float(figures[self.criterion])

    def _criterion(self, log_likelihood: float, parameters: int) -> float:
        return float(inference.criteria(log_likelihood, parameters, self.data.observations)[self.criterion])

    @cached_property
    def _dispersion(self) -> float:
        """Counts that vary more than Poisson's would let every useless column in."""
        if method_of(self.data.spec).family != "poisson":
            return 1.0
        room = self.data.observations > self.data.width + 1
        dispersion = _likelihood(self.data if room else self.data.restricted(()))[0]["dispersion"]
        return float(dispersion) if dispersion > 1 else 1.0


def _likelihood(data: Dataset) -> tuple[Json, int]:
    """An unpenalised generalised model's deviance and criteria, and its number of coefficients."""
    plain = Generalised(data.using(replace(data.spec, penalty=None, lambda_=None, solver="auto")))
    try:
        figures = plain.likelihood(plain.solve())
    except SeparationError:  # a light ridge comes near the deviance that the fit tends to
        light = Generalised(data.using(replace(data.spec, penalty="ridge", lambda_=0.01, solver="auto")))
        if data.observations <= data.width + 1:
            return light.likelihood(light.solve()), plain.outputs * (data.width + 1)
        figures = plain.likelihood(light.solve())
    return figures, plain.outputs * data.observations - figures["df_residual"]


def forward(data: Dataset) -> Iterator[Features]:
    scorer, chosen = Scorer(data), Features()
    yield chosen
    while names := [name for name in data.design.variables if name not in chosen]:
        joint = scorer.joint_moves(chosen)
        scores = np.append(scorer.toggles(chosen, names), [scorer.score((*chosen, *move)) for move in joint])
        scores[scorer.unchanged(chosen, scores)] = np.inf
        if scores.min() == np.inf:
            return
        yield (chosen := (*chosen, *[*((name,) for name in names), *joint][scores.argmin()]))


def backward(data: Dataset) -> Iterator[Features]:
    if data.width + 2 >= data.observations:
        raise DataError(
            f"A backward search starts from all {data.width:,} terms, "
            f"too many for {data.count:,} rows. Use --strategy forward."
        )
    scorer, chosen = Scorer(data), tuple(data.design.variables)
    yield chosen
    while chosen:
        scores = scorer.toggles(chosen, chosen)
        # As in R's step(), a column that the others make up for leaves first.
        idle = np.flatnonzero(scorer.unchanged(chosen, scores))
        yield (chosen := toggled(chosen, chosen[idle[-1] if len(idle) else scores.argmin()]))


def best_subset(data: Dataset) -> Iterator[Features]:
    scorer, names = Scorer(data), list(data.design.variables)
    swept = scorer.by_squares and scorer.additive
    most = MOST_EXHAUSTIVE if swept else MOST_EXHAUSTIVE_BY_REFITTING
    if len(names) > most:
        raise DataError(
            f"best-subset takes at most {most} columns with this model, and there are {len(names)}. "
            "Choose some with -x, or use --strategy forward."
        )
    yield ()
    if not swept:
        for size in range(1, len(names) + 1):
            yield min(progress.track(list(combinations(names, size)), "Trying subsets"), key=scorer.score)
        return
    widest = sorted(names, key=lambda name: -scorer.terms([name]).sum())  # wide groups leave the stack early
    groups = [np.flatnonzero(scorer.terms([name])) for name in widest]
    left = np.cumsum([len(group) for group in groups][::-1])[::-1]
    limits.require_memory(
        4 * max(2.0**i * (size + 1) ** 2 for i, size in enumerate(left)),
        "best-subset",
        "Use --strategy forward.",
    )
    scores = scorer.of_squares(*every_subset(scorer.summary, groups))
    sizes = np.bitwise_count(np.arange(len(scores)))
    for size in range(1, len(names) + 1):
        members = np.flatnonzero(sizes == size)
        best = members[scores[members].argmin()]
        if scores[best] == np.inf:
            return
        yield tuple(name for name in names if best >> widest.index(name) & 1)


def lasso(data: Dataset) -> Iterator[Features]:
    """In the order in which the features enter the lasso's path."""
    method, design = method_of(data.spec), data.design
    if data.classes or method.family in ("poisson", "gamma"):
        name = method.name if method.family else "softmax"
        estimator = Generalised(data.using(replace(data.spec, method=name, penalty="lasso", solver="auto")))
        values = np.array(
            [np.abs(solution.values).sum(axis=1) for solution in estimator.solutions(estimator.grid())]
        ).T
    else:
        linear = Penalised(data.using(replace(data.spec, method="lasso", solver="auto")))
        values = np.abs(linear.path(linear.grid()).values)
    sizes = values[1:] * data.summary.deviation[:-1, None]
    active = sizes > 1e-10 * sizes.max(initial=0)
    entry = active.argmax(axis=1)
    order = sorted(
        np.flatnonzero(active.any(axis=1)), key=lambda term: (entry[term], -sizes[term, entry[term]])
    )
    names = list(dict.fromkeys(factor.name for term in order for factor in design.terms[term]))
    return (tuple(names[:size]) for size in range(len(names) + 1))


def filter_scores(data: Dataset) -> dict[str, float]:
    """Each feature's score against the target, strongest first."""
    design, names = data.design, list(data.design.variables)
    if data.spec.filter_by == "mi":
        rows = data.subset.rows
        target = dependence.binned(np.concatenate(list(rows.map(design.response))), bool(data.classes))
        columns = (
            dependence.binned(rows.column(n, v.levels) * 1.0, v.levels is not None)
            for n, v in design.variables.items()
        )
        values = [
            dependence.shared_information(codes[codes >= 0], target[codes >= 0])[0] for codes in columns
        ]
    else:
        values = _correlations(data)
    return dict(sorted(zip(names, values, strict=True), key=lambda item: -item[1]))


def _own_terms(data: Dataset) -> dict[str, list[int]]:
    own: dict[str, list[int]] = {name: [] for name in data.design.variables}
    for position, term in enumerate(data.design.terms):
        if len(term) == 1 == term[0].power:
            own[term[0].name].append(position)
    return own


def _correlations(data: Dataset) -> list[float]:
    """|r|; for a category or classes, the largest correlation of any mix of their levels."""
    summary, classes = data.summary, data.classes
    with_target = summary.correlation[:-1, -1:]
    if classes:
        mean = summary.mean[:-1]

        def class_sums(batch: Batch) -> tuple[Array, Array]:
            members = batch.weigh(batch.y == np.arange(classes)[:, None]) * 1.0
            return members @ (batch.x - mean), members.sum(axis=1)

        sums, sizes = data.reduce(class_sums)
        with_target = (sums / or_one(np.sqrt(sizes))[:, None] / or_one(np.sqrt(summary.squares[:-1]))).T
    values = []
    for terms in _own_terms(data).values():
        explained = (
            with_target[terms].T
            @ np.linalg.pinv(summary.correlation[np.ix_(terms, terms)], 1e-10)
            @ with_target[terms]
        )
        values.append(math.sqrt(max(np.linalg.eigvalsh(explained).max(), 0)))
    return values


def ranked_filter(data: Dataset) -> Iterator[Features]:
    """By score, passing over a feature that all but repeats a stronger one."""
    own, correlation, chosen = _own_terms(data), np.abs(data.summary.correlation), Features()
    yield chosen
    for name, score in filter_scores(data).items():
        earlier = [term for other in chosen for term in own[other]]
        repeats = (
            own[name]
            and earlier
            and correlation[np.ix_(own[name], earlier)].max(axis=1).min() >= dependence.REDUNDANT
        )
        if not repeats and score >= (data.spec.threshold or 0):
            yield (chosen := (*chosen, name))


STRATEGIES: dict[str, Callable[[Dataset], Iterator[Features]]] = {
    "forward": forward,
    "backward": backward,
    "best-subset": best_subset,
    "lasso": lasso,
    "filter": ranked_filter,
}
