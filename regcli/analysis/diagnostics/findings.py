"""A fit's diagnostics, and what they mean: each finding is a sentence that ends in its remedy."""

import math
import shlex
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from regcli.analysis.diagnostics import family_checks
from regcli.analysis.diagnostics.alternatives import logs_fit_better, numbers_better_as_labels
from regcli.analysis.diagnostics.collinearity import Collinearity, centred_fit, collinearity_of
from regcli.analysis.diagnostics.residuals import ResidualChecks, check_residuals
from regcli.core.options.groups import InferenceOptions
from regcli.core.options.registry import Method, Trait, method_of
from regcli.core.options.spec import Spec
from regcli.core.text import agreeing, listed, quoted, shell_list
from regcli.design.terms import product_name
from regcli.design.training.dataset import Dataset
from regcli.fitted.result import Diagnostics
from regcli.models.figures import Test
from regcli.models.least_squares.exact import least_squares
from regcli.models.linear.coefficients import Coefficients
from regcli.numerics.arrays import Array
from regcli.tables.dates import is_sorted

_SURE = 0.01
_SURE_Z = 2.58
"""A standard normal is further from 0 than this with the chance `_SURE`."""
_HIGH_VIF = 10
_NOTABLE_DURBIN_WATSON = 0.3
_OVERDISPERSED = 1.5
_STRONG_INFLUENCE = 0.5
_SKEWED = 0.5
_HEAVY_TAILED = 4


@dataclass(frozen=True)
class _FamilyFindings:
    """The tests that apply to the model's kind of target, and what they mean."""

    excess_zeros: Test | None = None
    proportional_odds: Test | None = None
    findings: list[str] = field(default_factory=list)


def diagnostics_of(data: Dataset, spec: Spec, solution: Coefficients) -> Diagnostics:
    """Run every check that applies to a fit, and say what each one that fails means."""
    method = method_of(spec)
    centred = centred_fit(data)
    # [1 x] @ basis has orthonormal columns that span the model's own terms.
    basis = centred.inverse if data.design.intercept else least_squares(data).inverse
    collinearity = collinearity_of(data, centred)
    residuals = check_residuals(data, solution, basis, centred)

    findings = list(_collinear_terms(data, method, collinearity))
    is_exact = solution.outputs == 1 and not residuals.influential
    if is_exact:
        family = _FamilyFindings()
        findings.insert(0, "The fit is exact, so there are no errors to check.")
    else:
        family = _check_family(data, spec, solution, basis)
        has_errors = solution.covariance is not None
        if has_errors:
            findings += _serial_errors(data, spec.inference, residuals.durbin_watson)
        findings += _shape_of_errors(data, spec, residuals, has_errors)
        findings += family.findings
        findings += _strong_influence(data, method, residuals)
        findings += _codes(data, solution)
    return Diagnostics(
        vif=collinearity.vif,
        condition_number=collinearity.condition_number,
        durbin_watson=residuals.durbin_watson,
        breusch_pagan=residuals.breusch_pagan,
        jarque_bera=residuals.jarque_bera,
        excess_zeros=family.excess_zeros,
        proportional_odds=family.proportional_odds,
        influential=residuals.influential,
        findings=findings,
    )


def _collinear_terms(data: Dataset, method: Method, collinearity: Collinearity) -> Iterator[str]:
    products = data.design.products
    # A variable's own powers and interactions resemble it by construction, which does no harm.
    uses = Counter(factor.name for factors in products for factor in factors)
    lone_numbers = {
        product_name(factors)
        for factors in products
        if len(factors) == 1 and factors[0].level is None and uses[factors[0].name] == 1
    }
    inflated = [name for name, vif in collinearity.vif.items() if vif > _HIGH_VIF and name in lone_numbers]
    if not inflated:
        return
    if method.has(Trait.LEAST_SQUARES):
        remedy = "--method ridge"
    elif "penalty" in method.options:
        remedy = "--penalty ridge"
    else:
        remedy = "fewer -x"
    yield (
        f"Other terms nearly determine {listed(map(quoted, inflated), 4)} (VIF over {_HIGH_VIF}), so the "
        f"estimates are unsteady: use {remedy}, or --exclude one."
    )


def _serial_errors(data: Dataset, inference: InferenceOptions, durbin_watson: float) -> Iterator[str]:
    # For independent errors, the statistic is about 2, with an SD of 2/√n.
    beyond_chance = _SURE_Z * 2 / math.sqrt(data.count)
    is_notable = abs(durbin_watson - 2) > max(_NOTABLE_DURBIN_WATSON, beyond_chance)
    if not is_notable or inference.se == "hac" or inference.cluster:
        return
    sample = data.sample()
    date = data.training.roles.date_feature
    related = "Neighbouring rows have related errors, so the standard errors"
    if data.training.sorted_by or (date and is_sorted(sample[date])):
        yield f"{related} mislead: use --se hac."
    elif not _is_nearly_sorted(data.design.response(sample)):  # sorting by the target relates any errors
        yield f"{related} may mislead: use --se hac if the rows are in time order, or --cluster if in groups."


def _is_nearly_sorted(values: Array) -> bool:
    """Whether at most one step in twenty goes against the others."""
    steps = np.diff(values)
    rises = np.count_nonzero(steps > 0)
    falls = np.count_nonzero(steps < 0)
    return bool(min(rises, falls) <= (rises + falls) / 20)


def _shape_of_errors(data: Dataset, spec: Spec, residuals: ResidualChecks, has_errors: bool) -> Iterator[str]:
    if residuals.breusch_pagan is None or residuals.jarque_bera is None:
        return
    skewness = residuals.jarque_bera.skewness or 0
    kurtosis = residuals.jarque_bera.kurtosis or 0
    is_uneven = residuals.breusch_pagan.p_value < _SURE
    is_abnormal = residuals.jarque_bera.p_value < _SURE and method_of(spec).has(Trait.LEAST_SQUARES)
    is_skewed_right = is_abnormal and skewness > _SKEWED
    logs_help = (is_uneven or is_skewed_right) and logs_fit_better(data)
    if logs_help:
        symptom = "grow with the target" if is_uneven else "are skewed to the right"
        yield (
            f"The errors {symptom}, as they do when effects multiply, and its logarithm fits better: "
            "try --log-target."
        )
    if is_uneven and has_errors and not spec.inference.is_robust:
        yield "The errors' spread changes with the features, so the standard errors mislead: use --se hc3."
    if is_abnormal and not logs_help and (abs(skewness) > _SKEWED or kurtosis > _HEAVY_TAILED):
        yield "The errors have heavier tails than a normal law, so outliers sway the fit: try --method huber."


def _check_family(data: Dataset, spec: Spec, solution: Coefficients, basis: Array) -> _FamilyFindings:
    target_kind = method_of(spec).target
    has_trials = solution.family.bounds == (0, 1)
    is_poisson = target_kind == "count" and not solution.family.extra_parameters
    findings: list[str] = []
    if has_trials or is_poisson:
        dispersion = family_checks.dispersion_of(data, solution, basis.shape[1], has_trials)
        findings += _overdispersion(dispersion, spec.inference, has_trials)
    if target_kind == "count" and (zeros := family_checks.excess_zeros(data, solution, basis)):
        findings += _excess_zeros(data, zeros, is_poisson)
        return _FamilyFindings(excess_zeros=zeros.test, findings=findings)
    if target_kind == "ordered classes" and data.width:
        test = family_checks.proportional_odds(data, solution, basis)
        findings += _uneven_odds(test)
        return _FamilyFindings(proportional_odds=test, findings=findings)
    return _FamilyFindings(findings=findings)


def _overdispersion(
    dispersion: family_checks.Dispersion, inference: InferenceOptions, has_trials: bool
) -> Iterator[str]:
    if not (dispersion.ratio > _OVERDISPERSED and dispersion.p_value < _SURE):
        return
    if has_trials:
        varies = f"The shares vary {dispersion.ratio:.3g} times as much as independent trials would"
        remedy = "look for a missing feature"
    else:
        varies = f"The counts vary {dispersion.ratio:.3g} times as much as Poisson's"
        remedy = "try --method negbin"
    if inference.se == "classical":
        yield f"{varies}, so the standard errors are too small: use --se hc3."
    else:
        yield f"{varies}, so the likelihood and the AIC mislead: {remedy}."


def _excess_zeros(data: Dataset, zeros: family_checks.Zeros, is_poisson: bool) -> Iterator[str]:
    if not (zeros.test.p_value < _SURE and zeros.observed_share > zeros.expected_share):
        return
    target = data.design.target
    needs_no_quotes = target.expression or target.name.isidentifier()
    condition = f"{target.name} > 0" if needs_no_quotes else f"`{target.name}` > 0"
    first_remedy = "try --method negbin, and if they remain, " if is_poisson else ""
    yield (
        f"There are too many zeros ({zeros.observed_share:.1%} of the counts, where the model expects "
        f"{zeros.expected_share:.1%}): {first_remedy}fit whether there are any with "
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


def _strong_influence(data: Dataset, method: Method, residuals: ResidualChecks) -> Iterator[str]:
    limit = _STRONG_INFLUENCE
    if data.classes:  # they have no dispersion to take up the weights' scale, so the distances grow with it
        limit *= data.summary.weight / data.observations
    if lines := [str(row.line) for row in residuals.influential if row.cooks_distance > limit]:
        remedy = ", or use --method huber" if method.has(Trait.LEAST_SQUARES) else ""
        yield (
            f"The fit leans on line {listed(lines)} (Cook's distance over {limit:.3g}): "
            f"check for a mistake{remedy}."
        )


def _codes(data: Dataset, solution: Coefficients) -> Iterator[str]:
    if names := numbers_better_as_labels(data, solution):
        yield (
            f"{listed(map(quoted, names))} {agreeing(len(names), 'fits', 'fit')} much better as labels "
            f"than as numbers: add --categorical {shell_list(names)}"
        )
