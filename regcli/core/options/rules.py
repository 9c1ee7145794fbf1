"""What goes with what: every combination of options, formula and method that is refused, as tables of rules.

The tables are checked in the order in which they stand here, and the first rule that is broken is the one
reported. Which options each method and solver takes is in the registry.
"""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

from regcli.core.errors import DataError, RegcliError, UsageError
from regcli.core.options.registry import Method, Trait, method_of, penalty_of
from regcli.core.options.spec import FOLD_OPTIONS, VALIDATION_OPTIONS, Spec, flag_of, names_its_columns
from regcli.core.text import quoted


@dataclass(frozen=True, kw_only=True)
class Case:
    """The facts that rules are about. Those beyond the Spec are filled in as they become known."""

    spec: Spec

    # Known once the columns have their roles.
    target: str = ""
    classifies: bool = False
    is_proportion: bool = False
    log_target: bool = False
    offset: str | None = None
    has_features: bool = False
    has_effects: bool = False
    has_instruments: bool = False
    has_smooths: bool = False
    is_plain_sum: bool = True
    """Whether the terms are just the columns, and not those that a formula makes of them."""

    # Known once `fit` has its candidates.
    varied: Sequence[str] = ()
    """The options that were given several values."""
    may_tune: bool = False
    may_split: bool = False

    @property
    def method(self) -> Method:
        return method_of(self.spec)

    @property
    def has_bars(self) -> bool:
        return self.has_effects or self.has_instruments


@dataclass(frozen=True, kw_only=True)
class Rule:
    """A rule is broken `when` its condition holds and, if it `refuses` options, one of them is given."""

    when: Callable[[Case], object]
    refuses: Collection[str] = ()
    message: str
    """It may hold the placeholders that `_worded` fills."""
    error: type[RegcliError] = UsageError


RIVALS = (
    ("formula", "target"),
    ("formula", "features"),
    ("curve", "formula"),
    ("test", "test_size"),
    ("fold_column", "split"),
    ("fold_column", "group"),
    ("fold_column", "order_by"),
    ("fold_column", "k"),
    ("group", "order_by"),
    ("bare", "keep"),
    ("solve_for", "residuals"),
    ("degrees", "max_degree"),
    ("top", "threshold"),
    ("by", "scheduler"),
    ("penalize_intercept", "no_intercept"),
    ("classes", "log_target"),
    ("classes", "exposure"),
    ("exposure", "log_target"),
)
"""Pairs of options that cannot be given together."""

UNCLUSTERED_ERRORS = ("classical", "quasi", "hac")
"""The values of --se that do not go with --cluster."""


def _not_both(first: str, second: str) -> Rule:
    return Rule(
        when=lambda case: first in case.spec.given and second in case.spec.given,
        message=f"{flag_of(first)} and {flag_of(second)} cannot be used together. Drop one.",
    )


def _makes_folds(spec: Spec) -> bool:
    return bool(spec.validation.fold_column) or spec.validation.split not in (None, "holdout")


def _holds_out_single_rows(spec: Spec) -> bool:
    return spec.validation.split == "loo" and not spec.validation.group


OPTION_RULES = (
    *(_not_both(first, second) for first, second in RIVALS),
    Rule(
        when=lambda case: case.spec.validation.split not in (None, "kfold", "holdout", "loo"),
        refuses={"group"},
        message="--group applies to --split kfold or holdout or loo.",
    ),
    Rule(
        when=lambda case: case.spec.validation.split not in (None, "time", "holdout"),
        refuses={"order_by"},
        message="--order-by applies to --split time or holdout.",
    ),
    Rule(
        when=lambda case: names_its_columns(case.spec),
        refuses={"target", "features"},
        message="--curve names its own columns, so it takes no {flag}. Drop one.",
    ),
    Rule(
        when=lambda case: case.spec.inference.cluster and case.spec.inference.se in UNCLUSTERED_ERRORS,
        message="With --cluster, --se is hc1 for the usual errors or hc3 for the jackknife.",
    ),
    Rule(
        when=lambda case: case.spec.inference.lags is not None and case.spec.inference.se != "hac",
        message="--lags applies only with --se hac.",
    ),
    Rule(
        when=lambda case: case.spec.columns.frequency and case.spec.inference.se == "hac",
        message="--se hac needs a series, and the rows that --frequency counts have no order.",
    ),
    Rule(
        when=lambda case: case.spec.validation.metric == "auc" and _holds_out_single_rows(case.spec),
        message="One held-out row has no AUC. Use --split kfold, or another --metric.",
    ),
    Rule(
        when=lambda case: case.spec.validation.split in ("loo", "holdout"),
        refuses={"k"},
        message="--k applies to --split kfold or time.",
    ),
    Rule(
        when=lambda case: case.spec.command != "fit" and _makes_folds(case.spec),
        refuses={"test_size"},
        message="--test-size applies to --split holdout.",
    ),
)
"""Options with each other. These are checked before any input is read."""


def _works_from_summaries(case: Case) -> bool:
    is_mean_of_numbers = case.method.has(Trait.BASELINE) and not case.classifies
    return case.method.has(Trait.LEAST_SQUARES) or is_mean_of_numbers


def _has_log_in_formula(case: Case) -> bool:
    return case.log_target and not case.spec.columns.log_target


def _takes_the_offset(case: Case) -> bool:
    if case.spec.columns.exposure:
        return "exposure" in case.method.options
    return case.method.has(Trait.OFFSETS)


def _takes_smooths(method: Method) -> bool:
    return method.has(Trait.SMOOTHS) or method.has(Trait.BASELINE)


def _needs_numbers(method: Method) -> bool:
    return not method.classifies and method.target != "any"


METHOD_RULES = (
    Rule(
        when=lambda case: case.spec.reading.scheduler and not _works_from_summaries(case),
        message="--scheduler applies to least squares, with a numeric target.",
    ),
    Rule(
        when=lambda case: _has_log_in_formula(case) and "log_target" not in case.method.options,
        message="{method} needs the target itself on the formula's left.",
    ),
    Rule(
        when=lambda case: case.offset is not None and not _takes_the_offset(case),
        message="{method} has no linear predictor to add {offset} to.",
    ),
    Rule(
        when=lambda case: case.has_effects and not case.method.has(Trait.ABSORBS),
        message="{method} cannot absorb effects.",
    ),
    Rule(
        when=lambda case: case.has_instruments and not case.method.has(Trait.ABSORBS | Trait.LEAST_SQUARES),
        message="{method} takes no instruments.",
    ),
    Rule(
        when=lambda case: case.has_smooths and not _takes_smooths(case.method),
        message="{method} cannot choose the stiffness of s(), though it takes ns().",
    ),
    Rule(
        when=lambda case: not case.is_plain_sum and case.method.has(Trait.ADDITIVE),
        message="{method} makes its own terms, so it takes a plain sum of columns.",
    ),
    Rule(
        when=lambda case: case.is_proportion and not case.method.has(Trait.PROPORTIONS),
        message="{method} takes no proportions.",
    ),
    Rule(
        when=lambda case: case.classifies and not case.is_proportion and _needs_numbers(case.method),
        message="{target} holds labels, and {method} needs numbers.",
        error=DataError,
    ),
    Rule(
        when=lambda case: not case.classifies and not case.is_proportion and case.method.classifies,
        message="{method} needs classes, and {target} is a computed number.",
    ),
)
"""A method with the target and the formula. A method that breaks none of these suits them."""

FORMULA_RULES = (
    Rule(
        when=lambda case: case.has_bars and case.spec.command != "fit",
        message="{command} does not take {bars}. Use fit, with --test-size for a held-out error.",
    ),
    Rule(
        when=lambda case: case.has_bars and case.has_smooths,
        message="s() does not go with {bars}. Use ns() in its place.",
    ),
    Rule(
        when=lambda case: case.has_bars,
        refuses={"penalty", "solver", "scheduler", "diagnose", "degree"},
        message="{flag} does not apply to a formula with {bars}. Drop it.",
    ),
    Rule(
        when=lambda case: case.has_smooths and case.spec.command in ("select", "poly-sweep"),
        message="{command} does not take s(). Use ns(), or fit --method gam.",
    ),
    Rule(
        when=lambda case: case.has_smooths,
        refuses={"penalty", "solver", "scheduler"},
        message="{flag} does not apply to a formula with s(). Use ns() in its place.",
    ),
)
"""A formula's bars and smooths with the command and its options."""

_NOTHING_IS_HELD_OUT = (
    "{flag} applies to tuning and holding out, and this fit does neither. Add --test-size, or use regcli cv."
)

FIT_RULES = (
    Rule(
        when=lambda case: case.varied and case.spec.columns.by,
        message="--by does not go with a list. Give {varied} one value, or drop it.",
    ),
    Rule(
        when=lambda case: case.spec.inference.diagnose and any(name != "solver" for name in case.varied),
        message="--diagnose does not go with a list. Give {varied} one value, or drop it.",
    ),
    Rule(
        when=lambda case: not case.may_tune,
        refuses={"metric", "rule"},
        message="{flag} applies to tuning, and this fit tunes nothing. Drop it, or use regcli cv.",
    ),
    Rule(
        when=lambda case: not case.may_split and case.spec.inference.se != "hac",
        refuses=FOLD_OPTIONS,
        message=_NOTHING_IS_HELD_OUT,
    ),
    # --se hac has a use of its own for --order-by.
    Rule(
        when=lambda case: not case.may_split and case.spec.inference.se == "hac",
        refuses=set(FOLD_OPTIONS) - {"order_by"},
        message=_NOTHING_IS_HELD_OUT,
    ),
)
"""The options of `fit` with what that fit will do: compare values, tune, or hold rows out."""


def _has_plain_likelihood(case: Case) -> bool:
    return case.method.has(Trait.LIKELIHOOD) and penalty_of(case.spec) is None


SELECT_RULES = (
    Rule(
        when=lambda case: case.spec.search.strategy != "filter",
        refuses={"filter_by", "threshold"},
        message="{flag} applies to --strategy filter.",
    ),
    Rule(
        when=lambda case: case.spec.search.criterion != "cv" and not _has_plain_likelihood(case),
        message="--criterion {criterion} needs a likelihood and no penalty. Use --criterion cv.",
    ),
    Rule(
        when=lambda case: case.spec.search.criterion != "cv",
        refuses=VALIDATION_OPTIONS,
        message="{flag} applies to --criterion cv.",
    ),
    Rule(
        when=lambda case: case.method.has(Trait.ADDITIVE),
        message="{method} chooses its own terms. Use regcli fit, or another --method.",
    ),
    Rule(
        when=lambda case: not case.has_features,
        message="There are no features to choose among. Name some with -x or in the formula.",
    ),
    Rule(
        when=lambda case: case.spec.reading.scheduler and case.spec.search.filter_by == "mi",
        message="--scheduler applies to --filter-by pearson.",
    ),
)
"""The options of `select` with its strategy, its criterion and the method."""


def first_broken(rules: Sequence[Rule], case: Case) -> RegcliError | None:
    """Return the error of the first rule that the case breaks, or None if it breaks none."""
    for rule in rules:
        refused = sorted(case.spec.given.intersection(rule.refuses))
        if rule.refuses and not refused:
            continue
        if rule.when(case):
            return rule.error(_worded(rule.message, case, refused))
    return None


def enforce(rules: Sequence[Rule], case: Case) -> None:
    error = first_broken(rules, case)
    if error is not None:
        raise error


def _worded(message: str, case: Case, refused: Sequence[str]) -> str:
    return message.format(
        flag=flag_of(refused[0]) if refused else "",
        varied=flag_of(case.varied[0]) if case.varied else "",
        command=case.spec.command,
        method=case.spec.method,  # not `case.method`, since at first the name may be unknown
        criterion=case.spec.search.criterion,
        target=quoted(case.target),
        offset=case.offset,
        bars="absorbed effects" if case.has_effects else "instruments",
    )
