"""Tests of a saved model: of its terms, against other models, and of linear hypotheses."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from regcli.analysis.questions.hypotheses import parse_hypotheses
from regcli.analysis.questions.nesting import NamedModel, nested_test
from regcli.analysis.questions.terms import term_tests
from regcli.analysis.questions.wald import Combinations, TestableModel
from regcli.analysis.results.questions import AnovaResult, Contrast, ModelTest, TermTest, TestResult
from regcli.core.errors import UsageError
from regcli.core.report import Notice
from regcli.core.text import listed, quoted
from regcli.fitted.model import FittedModel
from regcli.fitted.result import FitResult
from regcli.models.curve.fitted import FittedCurve
from regcli.models.figures import JointTest
from regcli.numerics.arrays import Array, or_one


def anova_of_terms(model: FittedModel) -> AnovaResult[TermTest]:
    """Test each term of a model, or of each group's fit that has standard errors."""
    result = model.result
    fits = list(zip(result.groups or [result], model.predictor.groups.values(), strict=True))
    with_errors = [(fit, predictor) for fit, predictor in fits if fit.errors.standard_errors]
    tests: list[TermTest] = []
    for fit, predictor in with_errors or fits:  # if none has errors, the first one's refusal says why
        testable = TestableModel.of(predictor, fit)
        variance = fit.metrics["sigma"] ** 2 if _has_sums_of_squares(fit) else None
        tests += [
            replace(test, group=fit.group) for test in term_tests(testable, variance, fit.smooths or ())
        ]
    if not tests:
        raise UsageError("This model has no terms to test. Use regcli test for its intercept.")

    notices = _untestable_notices({test.term: test.joint for test in tests})
    if lacking := [quoted(fit.group or "") for fit, _ in fits if not fit.errors.standard_errors]:
        notices.append(Notice("no-test", f"No tests for {listed(lacking)}, for want of standard errors."))
    has_one_residual_sum = not result.groups and _has_sums_of_squares(result)
    return AnovaResult(
        target=result.target,
        n=result.n,
        errors=result.errors,
        tests=tests,
        residual_sum_sq=result.metrics["sse"] if has_one_residual_sum else None,
        notices=notices,
    )


def _has_sums_of_squares(fit: FitResult) -> bool:
    """Whether the fit is plain least squares with classical errors, whose F tests are ratios of squares."""
    is_classical = fit.errors.standard_errors == "classical"
    return is_classical and math.isfinite(fit.metrics["sigma"]) and not fit.smooths


def anova_of_models(named: Sequence[tuple[str, FittedModel]]) -> AnovaResult[ModelTest]:
    """Test each model against the one before, which must be nested in it."""
    models = [NamedModel(name, _ungrouped(model, name), model.result) for name, model in named]
    if smoothed := [model.name for model in models if model.result.smooths]:
        raise UsageError(
            f"{smoothed[0]} has smooths, which flatter a nested test. Compare AICs with regcli show, "
            "or use ns() in place of s()."
        )
    largest = models[-1]
    tests = [nested_test(small, big, largest) for small, big in pairwise(models)]

    notices = _untestable_notices({test.model: test.joint for test in tests})
    if old := [model.name for model in models if not model.design.checksums]:
        message = f"An earlier release saved {listed(old)}, so only the rows' count and ranges were compared."
        notices.append(Notice("rows-unchecked", message))
    error_kinds = {(model.result.errors.standard_errors, model.result.errors.cluster) for model in models}
    if len(error_kinds) > 1:
        message = "The models' standard errors are of different kinds, and each test takes the bigger one's."
        notices.append(Notice("errors-differ", message))
    fit = largest.result
    return AnovaResult(target=fit.target, n=fit.n, errors=fit.errors, tests=tests, notices=notices)


@dataclass(frozen=True)
class _Parameters:
    """What a hypothesis may speak of: a model's coefficients, or a curve's parameters."""

    names: list[str]
    estimates: Combinations
    positions: Mapping[str, int | None]
    """The position of each name that may be typed. A reference level's is None."""

    @staticmethod
    def of(model: FittedModel) -> _Parameters:
        solution = model.predictor.first.solution
        if isinstance(solution, FittedCurve) and solution.covariance and not model.result.groups:
            names = list(solution.parameters)
            positions = {name: position for position, name in enumerate(names)}
            return _Parameters(names, Combinations(solution.values, solution.covariance), positions)
        testable = _ungrouped(model, "This model")
        return _Parameters([place.term for place in testable.places], testable.plain, testable.spellings)


def hypothesis_test(model: FittedModel, text: str, level: float) -> TestResult:
    """Test some linear hypotheses jointly, and estimate the contrast of each."""
    parameters = _Parameters.of(model)
    hypotheses = parse_hypotheses(text, parameters.positions, len(parameters.names))
    weights = np.array([hypothesis.weights for hypothesis in hypotheses])
    constants = np.array([hypothesis.constant for hypothesis in hypotheses])
    unfitted = np.flatnonzero(weights.any(axis=0) & (parameters.estimates.errors == 0))
    if len(unfitted):
        name = parameters.names[unfitted[0]]
        raise UsageError(f"{quoted(name)} was dropped from the fit, or held fixed, so it has no test.")

    combinations = parameters.estimates.mixed(weights)
    differences = replace(combinations, values=combinations.values + constants)
    joint = differences[_independent_equations(weights, constants)].test()
    contrasts = [
        Contrast(contrast=hypothesis.text, figures=figures)
        for hypothesis, figures in zip(hypotheses, differences.estimated(level), strict=True)
    ]
    notices = _untestable_notices({text: joint})
    searched = [notice for notice in model.result.notices if notice.code == "searched"]
    if notices and searched:  # the fit's notice tells the true cause
        notices = searched
    return TestResult(
        joint=joint, contrasts=contrasts, errors=model.result.errors, level=level, notices=notices
    )


def _independent_equations(weights: Array, constants: Array) -> Array:
    """Return the positions of the equations that do not follow from earlier ones.

    Typed numbers are exact, so rank is judged to the last digit, not by the tolerance for columns of data.
    """
    augmented = np.column_stack([weights, constants])
    scaled = augmented / or_one(np.abs(augmented).max(axis=0))
    ranks = [np.linalg.matrix_rank(scaled[:count, :-1]) for count in range(1, len(scaled) + 1)]
    if np.linalg.matrix_rank(scaled) > ranks[-1]:
        raise UsageError("These equations contradict each other. Drop one.")
    return np.flatnonzero(np.diff(ranks, prepend=0))


def _ungrouped(model: FittedModel, name: str) -> TestableModel:
    if model.result.groups:
        raise UsageError(
            f"{name} is a fit for each {model.result.by}. Fit one group with --where, or compare the groups "
            "by an interaction in --formula."
        )
    return TestableModel.of(model.predictor.first, model.result, name)


def _untestable_notices(tests: Mapping[str, JointTest]) -> list[Notice]:
    dependent = [name for name, test in tests.items() if not test.df]
    unsupported = [name for name, test in tests.items() if test.df and math.isnan(test.statistic)]
    names_by_cause = {
        "it follows from other terms": dependent,
        "too few clusters or rows stand behind its errors": unsupported,
    }
    return [
        Notice("no-test", f"No test of {listed(map(quoted, names), 4)}: {cause}.")
        for cause, names in names_by_cause.items()
        if names
    ]
