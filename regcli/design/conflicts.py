"""Roles that do not go together, each with the way out."""

from regcli.core.errors import DataError, UsageError
from regcli.core.options.registry import Trait, method_of
from regcli.core.options.spec import Spec
from regcli.core.text import quoted
from regcli.design.roles import Roles, WrittenTerm


def _check_exogenous(roles: Roles) -> None:
    """A term that is made of an endogenous one's columns is endogenous too."""

    def columns(term: WrittenTerm) -> set[str]:
        return {column for name in term for column in roles.features[name].columns}

    for own in roles.endogenous:
        for other in (*(roles.formula_terms or ())[len(roles.endogenous) :], *roles.instruments):
            if columns(own) <= columns(other):
                raise UsageError(
                    f"{quoted(':'.join(own))} is endogenous, so it cannot stand in another part. "
                    "List all its terms before the last ~, as in 'y ~ g | d + g:d ~ z + g:z'."
                )


def check_roles(roles: Roles, spec: Spec) -> None:
    name = quoted(roles.target.name)
    for term in (roles.target, *roles.features.values()):
        if not term.columns:
            raise UsageError(f"{term.name} uses no column, so it cannot be a term.")
    if roles.target.name in roles.features:
        raise UsageError(f"{name} is the target, so it cannot be a feature too.")
    if roles.classifies and roles.log_target:
        raise DataError(
            f"{name} holds labels, so it has no logarithm. Drop --log-target, or choose another -y."
        )
    numbers = [(f"--{option}", roles.steering.get(option)) for option in ("weights", "frequency")]
    for use, variable in [*numbers, *(("An offset", offset) for offset in roles.offsets)]:
        if variable and variable.levels is not None:
            raise DataError(f"{use} needs numbers, and {quoted(variable.name)} holds labels.")
    if spec.columns.classes and not roles.classifies:
        raise UsageError(f"{name} is a proportion, which has no classes. Drop --classes.")
    if roles.target_kind == "proportion" and "weights" not in roles.steering:
        raise UsageError(
            f"{name} is taken as a proportion, which needs its number of trials. Name that in --weights, "
            "or write --formula 'cbind(successes, failures) ~ ...'."
        )
    if roles.steered_by("frequency") in roles.modelled:
        raise UsageError("The column that --frequency names counts rows, so the model cannot use it too.")
    if not roles.features and roles.formula_terms is None and not method_of(spec).has(Trait.BASELINE):
        why = roles.notices[0].message if roles.notices else "Check --sep."
        raise DataError(f"There is no usable column to explain {name} with. {why}")
    if spec.parameters.penalize_intercept and not roles.intercept:
        raise UsageError("--penalize-intercept needs an intercept, and the formula has none.")
    if roles.effects and not roles.intercept:
        raise UsageError("Absorbed effects take the intercept's place. Drop --no-intercept.")
    _check_exogenous(roles)
    if not roles.features and not roles.intercept:
        raise UsageError("The model has no terms and no intercept. Add one or the other.")
