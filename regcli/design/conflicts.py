"""Roles that do not go together, each with the way out."""

from regcli.core.errors import DataError, UsageError
from regcli.core.options.registry import Trait, method_of
from regcli.core.options.spec import Spec
from regcli.core.text import quoted
from regcli.design.roles import Roles
from regcli.design.terms import WrittenTerm


def check_roles(roles: Roles, spec: Spec) -> None:
    _check_variables(roles)
    _check_proportion(roles, spec)
    if roles.steered_by("frequency") in roles.modelled:
        raise UsageError("The column that --frequency names counts rows, so the model cannot use it too.")
    _check_terms(roles, spec)


def _check_variables(roles: Roles) -> None:
    target = quoted(roles.target.name)
    for variable in (roles.target, *roles.features.values()):
        if not variable.columns:
            raise UsageError(f"{variable.name} uses no column, so it cannot be a term.")
    if roles.target.name in roles.features:
        raise UsageError(f"{target} is the target, so it cannot be a feature too.")
    if roles.classifies and roles.log_target:
        raise DataError(
            f"{target} holds labels, so it has no logarithm. Drop --log-target, or choose another -y."
        )
    numeric_uses = [
        ("--weights", roles.steering.get("weights")),
        ("--frequency", roles.steering.get("frequency")),
        *(("An offset", offset) for offset in roles.offsets),
    ]
    for use, source in numeric_uses:
        if source and source.levels is not None:
            raise DataError(f"{use} needs numbers, and {quoted(source.name)} holds labels.")


def _check_proportion(roles: Roles, spec: Spec) -> None:
    target = quoted(roles.target.name)
    if spec.columns.classes and not roles.classifies:
        raise UsageError(f"{target} is a proportion, which has no classes. Drop --classes.")
    if roles.target_kind == "proportion" and "weights" not in roles.steering:
        raise UsageError(
            f"{target} is taken as a proportion, which needs its number of trials. Name that in --weights, "
            "or write --formula 'cbind(successes, failures) ~ ...'."
        )


def _check_terms(roles: Roles, spec: Spec) -> None:
    if not roles.features and roles.formula_terms is None and not method_of(spec).has(Trait.BASELINE):
        why = roles.notices[0].message if roles.notices else "Check --sep."
        raise DataError(f"There is no usable column to explain {quoted(roles.target.name)} with. {why}")
    if spec.parameters.penalize_intercept and not roles.intercept:
        raise UsageError("--penalize-intercept needs an intercept, and the formula has none.")
    if roles.effects and not roles.intercept:
        raise UsageError("Absorbed effects take the intercept's place. Drop --no-intercept.")
    _check_exogenous(roles)
    if not roles.features and not roles.intercept:
        raise UsageError("The model has no terms and no intercept. Add one or the other.")


def _check_exogenous(roles: Roles) -> None:
    """A term that holds all the columns of an endogenous one is endogenous too."""

    def columns(term: WrittenTerm) -> set[str]:
        return {column for name in term for column in roles.features[name].columns}

    exogenous = (roles.formula_terms or [])[len(roles.endogenous) :]
    for endogenous in roles.endogenous:
        if any(columns(endogenous) <= columns(other) for other in (*exogenous, *roles.instruments)):
            raise UsageError(
                f"{quoted(':'.join(endogenous))} is endogenous, so it cannot stand in another part. "
                "List all its terms before the last ~, as in 'y ~ g | d + g:d ~ z + g:z'."
            )
