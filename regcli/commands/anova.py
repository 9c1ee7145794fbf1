"""Tests of a saved model: of its terms, against other models, and of linear hypotheses."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from regcli.analysis.questions.hypotheses import parse_hypotheses
from regcli.analysis.questions.nesting import Named, compared
from regcli.analysis.questions.terms import term_tests
from regcli.analysis.questions.wald import Combinations, Tested
from regcli.analysis.results.questions import AnovaResult, Contrast, TermTest, TestResult
from regcli.core.errors import UsageError
from regcli.core.report import Notice, Report
from regcli.core.text import listed, quoted
from regcli.fitted.model import FittedModel
from regcli.models.curve.fitted import FittedCurve
from regcli.models.figures import JointTest
from regcli.numerics.arrays import Array, or_one
from regcli.reports.tests import hypothesis_report, models_report, terms_report


def of_terms(model: FittedModel) -> Report:
    tests: list[TermTest] = []
    result, residual = model.result, None
    fits = list(zip(result.groups or [result], model.predictor.groups.values(), strict=True))
    with_errors = [(fit, predictor) for fit, predictor in fits if fit.errors.standard_errors]
    for fit, predictor in with_errors or fits:
        tested = Tested.of(predictor, fit)
        is_classical = (
            fit.errors.standard_errors == "classical"
            and math.isfinite(fit.metrics["sigma"])
            and not fit.smooths
        )
        variance = fit.metrics["sigma"] ** 2 if is_classical else None
        tests += [replace(test, group=fit.group) for test in term_tests(tested, variance, fit.smooths or ())]
        residual = fit.metrics["sse"] if is_classical and not result.groups else None
    if not tests:
        raise UsageError("This model has no terms to test. Use regcli test for its intercept.")
    notices = _untestable({test.term: test.joint for test in tests})
    if lacking := [quoted(fit.group or "") for fit, _ in fits if not fit.errors.standard_errors]:
        notices.append(Notice("no-test", f"No tests for {listed(lacking)}, for want of standard errors."))
    found = AnovaResult(
        target=result.target,
        n=result.n,
        errors=result.errors,
        tests=tests,
        residual_sum_sq=residual,
        notices=notices,
    )
    return terms_report(found, tests)


def of_models(models: Sequence[tuple[str, FittedModel]]) -> Report:
    named = [Named(name, _single(model, name), model.result) for name, model in models]
    if smoothed := [model.name for model in named if model.result.smooths]:
        raise UsageError(
            f"{smoothed[0]} has smooths, which flatter a nested test. Compare AICs with regcli show, "
            "or use ns() in place of s()."
        )
    tests = [compared(small, big, named[-1]) for small, big in pairwise(named)]
    notices = _untestable({test.model: test.joint for test in tests})
    if old := [model.name for model in named if not model.design.checksums]:
        message = f"An earlier release saved {listed(old)}, so only the rows' count and ranges were compared."
        notices.append(Notice("rows-unchecked", message))
    if len({(model.result.errors.standard_errors, model.result.errors.cluster) for model in named}) > 1:
        message = "The models' standard errors are of different kinds, and each test takes the bigger one's."
        notices.append(Notice("errors-differ", message))
    last = named[-1].result
    result = AnovaResult(target=last.target, n=last.n, errors=last.errors, tests=tests, notices=notices)
    return models_report(result, tests, named[0].name)


def of_hypotheses(model: FittedModel, text: str, level: float) -> Report:
    solution = model.predictor.first.solution
    if isinstance(solution, FittedCurve) and solution.covariance and not model.result.groups:
        names, coefficients = list(solution.parameters), Combinations(solution.values, solution.covariance)
        positions: dict[str, int | None] = {name: position for position, name in enumerate(names)}
    else:
        tested = _single(model, "This model")
        names, coefficients, positions = [p.term for p in tested.places], tested.plain, tested.spellings
    hypotheses = parse_hypotheses(text, positions, len(names))
    stated = np.array([hypothesis.weights for hypothesis in hypotheses])
    if dropped := [names[i] for i in np.flatnonzero(stated[:, :-1].any(axis=0) & (coefficients.errors == 0))]:
        raise UsageError(f"{quoted(dropped[0])} was dropped from the fit, or held fixed, so it has no test.")
    found = coefficients.mixed(stated[:, :-1])
    found = replace(found, values=found.values + stated[:, -1])
    independent = _independent(stated)
    joint = found[independent].test()
    figures = found.estimated(level)
    contrasts = [Contrast(contrast=h.text, figures=own) for h, own in zip(hypotheses, figures, strict=True)]
    notices = _untestable({text: joint})
    if notices and (searched := [notice for notice in model.result.notices if notice.code == "searched"]):
        notices = searched
    result = TestResult(
        joint=joint, contrasts=contrasts, errors=model.result.errors, level=level, notices=notices
    )
    return hypothesis_report(result, text)


def _independent(stated: Array) -> Array:
    """The equations that do not follow from earlier ones."""
    scaled = stated / or_one(np.abs(stated).max(axis=0))
    ranks = [np.linalg.matrix_rank(scaled[:count, :-1]) for count in range(1, len(scaled) + 1)]
    if np.linalg.matrix_rank(scaled) > ranks[-1]:
        raise UsageError("These equations contradict each other. Drop one.")
    return np.flatnonzero(np.diff(ranks, prepend=0))


def _single(model: FittedModel, name: str) -> Tested:
    if model.result.groups:
        raise UsageError(
            f"{name} is a fit for each {model.result.by}. Fit one group with --where, or compare the groups "
            "by an interaction in --formula."
        )
    return Tested.of(model.predictor.first, model.result, name)


def _untestable(tests: Mapping[str, JointTest]) -> list[Notice]:
    causes = {
        "it follows from other terms": [name for name, test in tests.items() if not test.df],
        "too few clusters or rows stand behind its errors": [
            name for name, test in tests.items() if test.df and math.isnan(test.statistic)
        ],
    }
    return [
        Notice("no-test", f"No test of {listed(map(quoted, names), 4)}: {cause}.")
        for cause, names in causes.items()
        if names
    ]
