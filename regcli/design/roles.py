"""Which column is the target, which are features, and which only steer the fit."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from regcli.core.errors import DataError, UsageError
from regcli.core.options.spec import Spec
from regcli.core.report import Expression, Notice
from regcli.core.text import match_names, quoted
from regcli.design.curve_formula import CurveFormula, with_variables
from regcli.design.effects import AbsorbedEffect
from regcli.design.formula import Formula, WrittenFactor
from regcli.design.implied_formula import ImpliedFormula
from regcli.design.steering import CLUSTER_ROLES, steering_of
from regcli.design.target import Kind, Wish, resolve_response
from regcli.design.terms import WrittenTerm, powers_label
from regcli.design.variables import Variable, as_category, as_term, variable_for
from regcli.tables.columns import Column
from regcli.tables.comparisons import matched_with_text
from regcli.tables.expression import CONDITIONS, columns_in, spelt, typed_name
from regcli.tables.table import InputTable

_PoweredVariable = tuple[Variable, tuple[int, ...]]
"""A factor of a term: a variable, and the powers that are taken of it."""


@dataclass(frozen=True, kw_only=True)
class Roles:
    columns: dict[str, Column]
    """Every column that is read."""
    header: Sequence[str]
    """The names of all the table's columns, whether or not they are read."""
    declared_labels: Collection[str]
    """The columns that are labels because the user said so, whatever they hold."""

    target: Variable
    target_kind: Kind
    log_target: bool

    features: dict[str, Variable]
    formula_terms: list[WrittenTerm] | None
    """It is None for a plain sum of the features, which can take --degree."""
    intercept: bool
    offsets: list[Variable]
    effects: Sequence[AbsorbedEffect]
    endogenous: Sequence[WrittenTerm]
    """These are also the first of the formula's terms."""
    instruments: Sequence[WrittenTerm]
    curve: CurveFormula | None
    surfaces: dict[frozenset[str], str]
    """The name of each s(x, z), keyed by the variables of each of its three terms."""
    term_texts: dict[str, str]
    """How a formula writes each term, keyed by the term's label."""
    offset_texts: Sequence[str]

    steering: dict[str, Variable]
    """The weights, clusters and so on, keyed by the option that names each."""
    notices: list[Notice]

    # The rest is settled later, once the methods are chosen or the rows are read.
    first_levels: dict[str, list[str]] = field(default_factory=dict)
    """The levels of each category that an option, or an ordered type, put first."""
    may_be_wide: bool = False
    """Whether a model that is asked for can take more than the usual number of terms."""
    watched_date: str | None = None
    """A column that is read only to see whether the rows are in its order. Its gaps drop no row."""
    series: str | None = None
    """The column in whose order errors are serially correlated."""
    dates: Sequence[str] = ()
    """The table's columns of dates, if they were looked for."""

    @property
    def has_bars(self) -> bool:
        return bool(self.effects or self.instruments)

    @property
    def clusters(self) -> list[str]:
        return [self.steering[role].name for role in CLUSTER_ROLES if role in self.steering]

    @property
    def classifies(self) -> bool:
        return self.target.levels is not None

    @property
    def has_smooths(self) -> bool:
        return any(variable.is_smooth for variable in self.features.values())

    @property
    def vital(self) -> list[Variable]:
        """The variables whose gaps are never filled."""
        absorbed = [variable for effect in self.effects for variable in effect.variables]
        return [self.target, *self.offsets, *self.steering.values(), *absorbed]

    @property
    def variables(self) -> list[Variable]:
        """Every variable that has a role, each once."""
        by_name = {variable.name: variable for variable in [*self.features.values(), *self.vital]}
        return list(by_name.values())

    @property
    def scaled(self) -> list[Variable]:
        """The variables that hold a scale(), and so must learn from the training rows."""
        return [variable for variable in self.variables if variable.is_scaled]

    @cached_property
    def modelled(self) -> tuple[str, ...]:
        """The names of the features, the offsets and, last, the target."""
        return *self.features, *(offset.name for offset in self.offsets), self.target.name

    @property
    def computed_from(self) -> list[str]:
        """The columns of numbers or dates that features and offsets are expressions of."""
        computed = [variable for variable in self.features.values() if variable.expression]
        names = dict.fromkeys(name for variable in [*computed, *self.offsets] for name in variable.columns)
        return [name for name in names if not self.columns[name].is_label]

    @property
    def grouping(self) -> str | None:
        """The column that ties rows together for the standard errors or the solver."""
        return self.series or self.steered_by("strata")

    def steered_by(self, option: str) -> str | None:
        return self.steering[option].name if option in self.steering else None

    @property
    def date_feature(self) -> str | None:
        """The first column of dates that a feature uses."""
        used = (name for variable in self.features.values() for name in variable.columns)
        return next((name for name in used if self.columns[name].kind == "date"), None)


def assign_roles(table: InputTable, spec: Spec, wish: Wish) -> Roles:
    """Parse the formula, resolve its response, settle how the columns are read, and resolve its terms."""
    _require_rows(table)
    asked = spec.columns
    categorical = match_names(asked.categorical, table.names)
    steering = steering_of(spec, table.names)
    table.weigh_by(steering.get("weights"), steering.get("frequency"), categorical)

    formula, notices = ImpliedFormula(table, spec, steering, categorical).parse(wish)
    offsets = list(formula.offsets)
    exposure = steering.pop("exposure", None)
    if exposure and exposure not in offsets:
        offsets.append(exposure)

    if wish == "any" and formula.has_bars:  # no classifier takes them
        wish = "number"
    response = resolve_response(table, formula.target, asked, categorical, wish)
    if response.trials:
        steering["weights"] = response.trials
        table.weigh_by(response.trials, steering.get("frequency"), categorical)

    clusters = {role: steering.pop(role) for role in CLUSTER_ROLES if role in steering}
    factors = [_labelled(factor, categorical) for term in _typed_terms(formula) for factor, _ in term]
    used = [response.expression, *factors, *offsets, *steering.values()]
    identifiers = [*(name for names in formula.effects for name in names), *_columns_of(clusters.values())]
    labels = [*categorical, *_codes_told_by_spelling(table, used, formula.curve)]
    columns, declared_labels = _read_as(table, used, identifiers, labels)

    terms = _resolve_terms(formula, columns, categorical)
    has_fixed_terms = bool(asked.formula) and not _is_plain_sum(formula, terms.features)
    backquotes = {name: typed_name(name) for name in columns}
    return Roles(
        columns=columns,
        header=table.names,
        declared_labels=declared_labels,
        target=variable_for(response.expression, columns, response.name),
        target_kind=response.kind,
        log_target=response.is_logged,
        features=terms.features,
        formula_terms=[*terms.endogenous, *terms.exogenous] if has_fixed_terms else None,
        intercept=formula.intercept and not asked.no_intercept,
        offsets=[variable_for(offset, columns) for offset in offsets],
        effects=[_absorbed_effect(names, columns) for names in formula.effects],
        endogenous=terms.endogenous,
        instruments=terms.instruments,
        curve=terms.curve,
        surfaces=_surface_names(formula),
        term_texts=_term_texts(formula, terms.as_typed, backquotes) if asked.formula else {},
        offset_texts=[spelt(["offset", offset], backquotes) for offset in formula.offsets],
        steering={role: variable_for(source, columns) for role, source in (steering | clusters).items()},
        notices=notices,
    )


def _require_rows(table: InputTable) -> None:
    is_all_seen = len(table.readers) == 1 and table.first.whole
    if is_all_seen and not (table.names and table.first.sample(table.names[0])):
        raise DataError(f"{table.name} has a header and no rows.")


def _typed_terms(formula: Formula) -> list[list[WrittenFactor]]:
    return [*formula.endogenous, *formula.terms, *formula.instruments]


def _labelled(factor: Expression, categorical: Collection[str]) -> Expression:
    """Make a category of a column that --categorical names and, as in R, of a condition by itself."""
    is_declared = factor[0] == "column" and factor[1] in categorical
    return as_category(factor) if is_declared or factor[0] in CONDITIONS else factor


def _columns_of(expressions: Iterable[Expression]) -> list[str]:
    return list(dict.fromkeys(name for expression in expressions for name in columns_in(expression)))


def _codes_told_by_spelling(
    table: InputTable, used: list[Expression], curve: CurveFormula | None
) -> list[str]:
    """Find the numbers that are compared with quoted text, and must be labels so that "3.10" is not 3.1."""
    expressions = [*used, curve.expression] if curve else used
    compared = {name for expression in expressions for name in matched_with_text(expression)}
    numbers = [name for name in sorted(compared) if table.may_hold(name, "number")]
    table.survey(numbers)
    return [column.name for column in table.columns(numbers, labels=numbers) if column.kind == "label"]


def _read_as(
    table: InputTable, used: list[Expression], identifiers: list[str], labels: list[str]
) -> tuple[dict[str, Column], set[str]]:
    """Settle how each column in use is read, and return also the names that were asked for as labels.

    A column in C() that is also computed with stays a number. So does an identifier of groups that holds
    plain whole numbers, which are far faster than labels.
    """
    labelled_identifiers = [name for name in identifiers if not table.take_as_identifier(name)]
    used = [*used, *(["C", ["column", name]] for name in labelled_identifiers)]
    wrapped = set(_columns_of(filter(_is_column_as_labels, used)))
    computed = set(_columns_of(expression for expression in used if not _is_column_as_labels(expression)))
    names = list(dict.fromkeys([*_columns_of(used), *identifiers]))
    columns = table.columns(names, labels={*labels, *(wrapped - computed)})
    for column in columns:
        if column.kind == "empty":
            way_out = f" {table.restriction}. Check those rows." if table.restriction else ". Choose another."
            raise DataError(f"Column {quoted(column.name)} of {table.name} has no values in any row{way_out}")
    return {column.name: column for column in columns}, {*labels, *wrapped}


def _is_column_as_labels(expression: Expression) -> bool:
    return bool(expression[0] == "C" and expression[1][0] == "column")


@dataclass(frozen=True)
class _Terms:
    """The right side of a formula, in variables."""

    features: dict[str, Variable]
    as_typed: list[WrittenTerm]
    """One for each term that was typed, in the order of `_typed_terms`."""
    endogenous: list[WrittenTerm]
    exogenous: list[WrittenTerm]
    instruments: list[WrittenTerm]
    curve: CurveFormula | None = None


def _resolve_terms(formula: Formula, columns: Mapping[str, Column], categorical: Collection[str]) -> _Terms:
    if formula.curve:
        curve, variables = with_variables(formula.curve, columns)
        factors_by_term: list[list[_PoweredVariable]] = [[(variable, (1,))] for variable in variables]
    else:
        curve = None
        factors_by_term = [
            [(variable_for(_labelled(factor, categorical), columns), powers) for factor, powers in term]
            for term in _typed_terms(formula)
        ]
    written = [_written(factors) for factors in factors_by_term]
    first_exogenous = len(formula.endogenous)
    first_instrument = len(written) - len(formula.instruments)
    return _Terms(
        features={variable.name: variable for factors in factors_by_term for variable, _ in factors},
        as_typed=written,
        endogenous=_in_order(written[:first_exogenous]),
        exogenous=_in_order(written[first_exogenous:first_instrument]),
        instruments=_in_order(written[first_instrument:]),
        curve=curve,
    )


def _written(factors: list[_PoweredVariable]) -> WrittenTerm:
    """Multiply a term's factors, so that each variable comes once."""
    term: WrittenTerm = {}
    for variable, powers in factors:
        if variable.levels is not None and powers != (1,):
            raise UsageError(f"{quoted(variable.name)} holds labels, so it has no powers.")
        if variable.levels is None and variable.name in term:  # as in a:a^2
            powers = tuple(sorted({first + second for first in term[variable.name] for second in powers}))
        term[variable.name] = powers
    return term


def _in_order(terms: list[WrittenTerm]) -> list[WrittenTerm]:
    """Put main effects first, as R does, and keep each distinct term once."""
    distinct: dict[frozenset[object], WrittenTerm] = {}
    for term in sorted(terms, key=len):
        distinct.setdefault(frozenset(term.items()), term)
    return list(distinct.values())


def _is_plain_sum(formula: Formula, features: Mapping[str, Variable]) -> bool:
    """Whether the formula only adds up variables, with no powers, interactions, splines or bars."""
    if formula.has_bars or not formula.terms:
        return False
    if any(variable.spline for variable in features.values()):
        return False
    return all([powers for _, powers in term] == [(1,)] for term in formula.terms)


def _absorbed_effect(names: Sequence[str], columns: Mapping[str, Column]) -> AbsorbedEffect:
    return AbsorbedEffect(tuple(variable_for(["column", name], columns) for name in names))


def _surface_names(formula: Formula) -> dict[frozenset[str], str]:
    names: dict[frozenset[str], str] = {}
    for first, second in formula.surfaces:
        name = spelt(["s", first[1], second[1]])
        for margins in ([first], [second], [first, second]):
            names.setdefault(frozenset(map(as_term, margins)), name)
    return names


def _term_texts(formula: Formula, written: list[WrittenTerm], backquotes: dict[str, str]) -> dict[str, str]:
    texts = {}
    for term, factors in zip(written, _typed_terms(formula), strict=True):
        label = ":".join(powers_label(name, powers) for name, powers in term.items())
        texts[label] = ":".join(
            powers_label(as_term(factor, backquotes), powers) for factor, powers in factors
        )
    return texts
