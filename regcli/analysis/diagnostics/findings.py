"""What the diagnostics mean, each with its remedy. Advice that might not help is tried on a sample first."""

import math
import shlex
from collections import Counter
from collections.abc import Iterator

import numpy as np

from regcli.analysis.diagnostics import family_checks
from regcli.analysis.diagnostics.residuals import centred_fit, diagnose, pearson_residuals, term_basis
from regcli.core.options.groups import InferenceOptions
from regcli.core.options.registry import Method, Trait, method_of
from regcli.core.options.spec import Spec
from regcli.core.text import agreeing, listed, quoted, shell_list
from regcli.design.terms import product_name
from regcli.design.training.dataset import Dataset
from regcli.fitted.result import Diagnostics
from regcli.models.figures import Test
from regcli.models.linear.coefficients import Coefficients
from regcli.numerics.arrays import Array
from regcli.numerics.distributions import chi_squared_p
from regcli.numerics.matrix import with_ones
from regcli.numerics.tolerances import DEPENDENT_LENGTH
from regcli.tables.dates import is_sorted

_SURE = 0.01
_HIGH_VIF = 10
_OVERDISPERSED = 1.5
_STRONG_INFLUENCE = 0.5
_SKEWED = 0.5
_HEAVY_TAILED = 4
_BETTER_LOG_LIKELIHOOD = 2


def with_findings(data: Dataset, spec: Spec, solution: Coefficients) -> Diagnostics:
    method = method_of(spec)
    centred = centred_fit(data)
    found = diagnose(data, solution, centred)
    is_exact = solution.outputs == 1 and not found.influential
    if is_exact:
        found.findings.append("The fit is exact, so there are no errors to check.")
    found.findings += _collinearity(data, method, found)
    if not is_exact:
        has_errors = solution.covariance is not None
        found.findings += _serial_errors(data, spec.inference, found) if has_errors else ()
        found.findings += _shape_of_errors(data, spec, found, has_errors)
        found.findings += _family_findings(data, spec, solution, term_basis(data, centred), found)
        found.findings += [*_influence(data, method, found), *_codes(data, solution)]
    return found


def _collinearity(data: Dataset, method: Method, found: Diagnostics) -> Iterator[str]:
    design = data.design
    # A variable's own powers and interactions resemble it by construction, which does no harm.
    uses = Counter(factor.name for factors in design.products for factor in factors)
    numeric = {
        product_name(factors)
        for factors in design.products
        if len(factors) == 1 and factors[0].level is None and uses[factors[0].name] == 1
    }
    high = [name for name, vif in found.vif.items() if vif > _HIGH_VIF and name in numeric]
    if high:
        remedy = "--penalty ridge" if "penalty" in method.options else "fewer -x"
        remedy = "--method ridge" if method.has(Trait.LEAST_SQUARES) else remedy
        yield (
            f"Other terms nearly determine {listed(map(quoted, high), 4)} (VIF over {_HIGH_VIF}), so the "
            f"estimates are unsteady: use {remedy}, or --exclude one."
        )


def _serial_errors(data: Dataset, asked: InferenceOptions, found: Diagnostics) -> Iterator[str]:
    is_notable = abs(found.durbin_watson - 2) > max(
        0.3, 2 * 2.58 / math.sqrt(data.count)
    )  # and beyond chance
    if not is_notable or asked.se == "hac" or asked.cluster:
        return
    block, date = data.sample(), data.training.roles.date_feature
    related = "Neighbouring rows have related errors, so the standard errors"
    steps = np.diff(data.design.response(block))
    rises, falls = np.count_nonzero(steps > 0), np.count_nonzero(steps < 0)
    sorted_by_outcome = min(rises, falls) <= (rises + falls) / 20
    if data.training.sorted_by or (date and is_sorted(block[date])):
        yield f"{related} mislead: use --se hac."
    elif not sorted_by_outcome:
        yield f"{related} may mislead: use --se hac if the rows are in time order, or --cluster if in groups."


def _shape_of_errors(data: Dataset, spec: Spec, found: Diagnostics, has_errors: bool) -> Iterator[str]:
    spread, shape = found.breusch_pagan, found.jarque_bera
    if spread is None or shape is None:
        return
    skewness, kurtosis = shape.skewness or 0, shape.kurtosis or 0
    uneven = spread.p_value < _SURE
    abnormal = shape.p_value < _SURE and method_of(spec).has(Trait.LEAST_SQUARES)
    logs_help = (uneven or (abnormal and skewness > _SKEWED)) and _logs_fit_better(data)
    if logs_help:
        yield (
            f"The errors {'grow with the target' if uneven else 'are skewed to the right'}, as they do when "
            "effects multiply, and its logarithm fits better: try --log-target."
        )
    if uneven and has_errors and not spec.inference.is_robust:
        yield "The errors' spread changes with the features, so the standard errors mislead: use --se hc3."
    if abnormal and not logs_help and (abs(skewness) > _SKEWED or kurtosis > _HEAVY_TAILED):
        yield "The errors have heavier tails than a normal law, so outliers sway the fit: try --method huber."


def _logs_fit_better(data: Dataset) -> bool:
    """Box and Cox's comparison: the likelihoods of least squares on y and on log(y), both in y's units."""
    if data.design.log_target or data.design.offsets or data.design.target.low <= 0:
        return False
    batch = data.design.batch(data.sample())
    root = np.sqrt(batch.weigh(np.ones(len(batch))))[:, None]
    x, targets = with_ones(batch.x) * root, np.column_stack([batch.y, np.log(batch.y)]) * root
    plain, logged = np.square(targets - x @ np.linalg.lstsq(x, targets)[0]).sum(axis=0)
    gain = batch.observations / 2 * np.log(plain / logged) - batch.repeat(np.log(batch.y)).sum()
    return bool(gain > _BETTER_LOG_LIKELIHOOD)


def _family_findings(
    data: Dataset, spec: Spec, solution: Coefficients, basis: Array, diagnostics: Diagnostics
) -> Iterator[str]:
    """It also records the tests in `diagnostics`."""
    target, family = method_of(spec).target, solution.family
    has_trials = family.bounds == (0, 1)
    if has_trials or (target == "count" and not family.extra_parameters):
        dispersion = family_checks.dispersion_of(data, solution, basis.shape[1], has_trials)
        yield from _overdispersion(dispersion, spec.inference, has_trials)
    if target == "count" and (zeros := family_checks.excess_zeros(data, solution, basis)):
        diagnostics.excess_zeros = zeros.test
        yield from _excess_zeros(data, zeros, is_poisson=not family.extra_parameters)
    if target == "ordered classes" and data.width:
        diagnostics.proportional_odds = family_checks.proportional_odds(data, solution, basis)
        yield from _uneven_odds(diagnostics.proportional_odds)


def _overdispersion(
    dispersion: family_checks.Dispersion, asked: InferenceOptions, has_trials: bool
) -> Iterator[str]:
    if not (dispersion.ratio > _OVERDISPERSED and dispersion.p_value < _SURE):
        return
    subject, standard = ("shares", "independent trials would") if has_trials else ("counts", "Poisson's")
    varies = f"The {subject} vary {dispersion.ratio:.3g} times as much as {standard}"
    if asked.se == "classical":
        yield f"{varies}, so the standard errors are too small: use --se hc3."
    else:
        remedy = "look for a missing feature" if has_trials else "try --method negbin"
        yield f"{varies}, so the likelihood and the AIC mislead: {remedy}."


def _excess_zeros(data: Dataset, zeros: family_checks.Zeros, is_poisson: bool) -> Iterator[str]:
    if zeros.test.p_value < _SURE and zeros.observed > zeros.expected:
        target = data.design.target
        is_plain = target.expression or target.name.isidentifier()
        condition = f"{target.name} > 0" if is_plain else f"`{target.name}` > 0"
        first = "try --method negbin, and if they remain, " if is_poisson else ""
        yield (
            f"There are too many zeros ({zeros.observed:.1%} of the counts, where the model expects "
            f"{zeros.expected:.1%}): {first}fit whether there are any with "
            f"--formula {shlex.quote(f'I({condition}) ~ ...')} --method logistic, "
            f"and how many with --where {shlex.quote(condition)}."
        )


def _uneven_odds(test: Test | None) -> Iterator[str]:
    if test is None:
        yield (
            "Proportional odds were not checked: the test needs three classes of "
            f"{family_checks.FEWEST_IN_CLASS} rows, and at most {family_checks.MOST_TESTED_SLOPES:,} slopes. "
            "Compare with --method softmax."
        )
    elif test.p_value < _SURE:
        yield (
            "The odds are not proportional: the features act differently at different thresholds, so one "
            "slope for all of them misleads. Use --method softmax."
        )


def _influence(data: Dataset, method: Method, found: Diagnostics) -> Iterator[str]:
    # Classes have no dispersion to take up the scale of the weights, so their distances grow with it.
    limit = _STRONG_INFLUENCE * (data.summary.weight / data.observations if data.classes else 1)
    if strong := [str(row.line) for row in found.influential if row.cooks_distance > limit]:
        remedy = ", or use --method huber" if method.has(Trait.LEAST_SQUARES) else ""
        lines = f"line {listed(strong)} (Cook's distance over {limit:.3g})"
        yield f"The fit leans on {lines}: check for a mistake{remedy}."


def _codes(data: Dataset, solution: Coefficients) -> Iterator[str]:
    """Small whole numbers that explain enough more of the residuals as levels to lower the BIC."""
    block = data.sample()
    if solution.outputs > 1 or len(block) < 2 * data.width + 30:
        return
    batch = data.design.batch(block)
    residuals, weights = pearson_residuals(solution, batch)
    basis, found = np.linalg.qr(with_ones(batch.x) * np.sqrt(weights)[:, None])[0], []
    for variable in data.design.numeric:
        levels = np.unique(values := block[variable.name])
        few_whole = 3 <= len(levels) <= 24 and (levels == np.round(levels)).all() and np.ptp(levels) <= 100
        if variable.expression or not few_whole:
            continue
        indicators = (values[:, None] == levels) * np.sqrt(weights)[:, None]
        indicators -= basis @ (basis.T @ indicators)
        explained = indicators @ np.linalg.lstsq(indicators, residuals, rcond=DEPENDENT_LENGTH)[0]
        gain = explained @ explained / (residuals @ residuals)
        statistic, added = len(block) * gain, len(levels) - 2
        if (
            gain > 0.05
            and statistic > added * math.log(len(block))
            and chi_squared_p(statistic, added) < 0.001
        ):
            found.append(variable.name)
    if found:
        yield (
            f"{listed(map(quoted, found))} {agreeing(len(found), 'fits', 'fit')} much better as labels "
            f"than as numbers: add --categorical {shell_list(found)}"
        )
