"""Which column is the target, which are features, and which only steer the fit."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial

from regcli.core.errors import DataError, UsageError
from regcli.core.options.spec import Spec
from regcli.core.report import Expression, Notice
from regcli.core.text import find_name, listed, match_name, match_names, quoted
from regcli.design.bars import parse_with_bars
from regcli.design.curve_formula import NAMED_CURVES, CurveFormula, named_curve, parse_curve, with_variables
from regcli.design.effects import AbsorbedEffect
from regcli.design.formula import DOT, Formula, WrittenFactor
from regcli.design.steering import CLUSTER_ROLES, flags_by_column, left_out_notices, steering_of
from regcli.design.target import Kind, Wish, default_target, target_kind
from regcli.design.terms import powers_label
from regcli.design.usable import usable_columns
from regcli.design.variables import Variable, as_term, variable_for
from regcli.tables.columns import Column
from regcli.tables.comparisons import matched_with_text
from regcli.tables.expression import COMPARISONS, columns_in, names_in, spelt, typed_name
from regcli.tables.table import InputTable

WrittenTerm = dict[str, tuple[int, ...]]
"""A term before its levels are known: each of its variables, with its powers."""


@dataclass
class Roles:
    columns: dict[str, Column]
    """Every column that is read."""
    target: Variable
    target_kind: Kind
    log_target: bool
    features: dict[str, Variable]
    formula_terms: list[WrittenTerm] | None
    """None for a plain sum of the features, which can take --degree."""
    intercept: bool
    offsets: list[Variable]
    steering: dict[str, Variable]
    """By the option that names each."""
    declared_labels: Collection[str]
    notices: list[Notice]
    term_texts: dict[str, str] = field(default_factory=dict)
    """How a formula writes each term, by its label."""
    offset_texts: Sequence[str] = ()
    curve: CurveFormula | None = None
    surfaces: dict[frozenset[str], str] = field(default_factory=dict)
    """The name of each s(x, z), by the variables of each of its terms."""
    first_levels: dict[str, list[str]] = field(default_factory=dict)
    """For a category, the levels that the user put first."""
    may_be_wide: bool = False
    """Whether a model that is asked for can take more than the usual number of terms."""
    watched_date: str | None = None
    """A column that is read only to see whether the rows are in its order. Its gaps drop no row."""
    series: str | None = None
    """The column in whose order errors are serially correlated."""
    dates: Sequence[str] = ()
    """The table's columns of dates, where they were looked for."""
    effects: Sequence[AbsorbedEffect] = ()
    endogenous: Sequence[WrittenTerm] = ()
    """They are also the first of the formula's terms."""
    instruments: Sequence[WrittenTerm] = ()
    header: Sequence[str] = ()
    """The names of all the table's columns, whether or not they are read."""

    @property
    def has_bars(self) -> bool:
        return bool(self.effects or self.instruments)

    @property
    def clusters(self) -> list[str]:
        return list(filter(None, map(self.steered_by, CLUSTER_ROLES)))

    @property
    def classifies(self) -> bool:
        return self.target.levels is not None

    @property
    def has_smooths(self) -> bool:
        return any(variable.is_smooth for variable in self.features.values())

    @property
    def vital(self) -> list[Variable]:
        """The variables whose gaps are never filled."""
        absorbed = (variable for effect in self.effects for variable in effect.variables)
        return [self.target, *self.offsets, *self.steering.values(), *absorbed]

    @property
    def variables(self) -> list[Variable]:
        return list({variable.name: variable for variable in [*self.features.values(), *self.vital]}.values())

    @cached_property
    def modelled(self) -> tuple[str, ...]:
        return *self.features, *(offset.name for offset in self.offsets), self.target.name

    @property
    def computed_from(self) -> list[str]:
        """The columns of numbers or dates that features and offsets are expressions of."""
        computed = [*(v for v in self.features.values() if v.expression), *self.offsets]
        names = dict.fromkeys(name for variable in computed for name in variable.columns)
        return [name for name in names if not self.columns[name].is_label]

    @property
    def grouping(self) -> str | None:
        """The column that ties rows together for the standard errors or the solver."""
        return self.series or self.steered_by("strata")

    def steered_by(self, option: str) -> str | None:
        return self.steering[option].name if option in self.steering else None

    @property
    def date_feature(self) -> str | None:
        used = (name for variable in self.features.values() for name in variable.columns)
        return next((name for name in used if self.columns[name].kind == "date"), None)


def assign_roles(table: InputTable, spec: Spec, wish: Wish) -> Roles:
    names, asked = table.names, spec.columns
    if len(table.readers) == 1 and table.first.whole and not (names and table.first.sample(names[0])):
        raise DataError(f"{table.name} has a header and no rows.")
    categorical = match_names(asked.categorical, names)
    steering = steering_of(spec, names)
    table.weigh_by(steering.get("weights"), steering.get("frequency"), categorical)
    formula, notices = _formula(table, spec, steering, categorical, wish)
    exposure = [steering.pop("exposure")] if asked.exposure else []
    target, log_target = formula.target, asked.log_target
    if target[0] == "log" and not log_target:
        target, log_target = target[1], True
    if wish == "any" and formula.has_bars:  # no classifier takes them
        wish = "number"
    is_declared = target[0] == "C" or (target[0] == "column" and target[1] in categorical)
    may_be_classes = not is_declared and not (log_target and wish == "any")
    kind = target_kind(table, target, wish, bool(asked.weights)) if may_be_classes else "number"
    target_name = as_term(target)
    if target[0] == "cbind":
        if asked.weights:
            raise UsageError("cbind() gives each row's trials, which are its weights. Drop --weights.")
        _, successes, failures = target
        is_difference = failures[0] == "-" and failures[2] == successes  # then new rows need only the trials
        steering["weights"] = failures[1] if is_difference else ["+", successes, failures]
        target = ["/", successes, steering["weights"]]
        table.weigh_by(steering["weights"], steering.get("frequency"), categorical)
    elif kind in ("classes", "zero or one"):
        target = _as_category(target)

    def labelled(expression: Expression) -> Expression:
        """As in R, a comparison by itself is a category."""
        is_named = expression[0] == "column" and expression[1] in categorical
        return _as_category(expression) if is_named or expression[0] in COMPARISONS else expression

    target = labelled(target) if is_declared else target
    offsets = [*formula.offsets, *(offset for offset in exposure if offset not in formula.offsets)]
    typed = [*formula.endogenous, *formula.terms, *formula.instruments]
    terms = [[(labelled(expression), powers) for expression, powers in term] for term in typed]
    grouped = [name for own in formula.effects for name in own]
    clusters = {role: steering.pop(role) for role in CLUSTER_ROLES if role in steering}
    used = [target, *(expression for term in terms for expression, _ in term), *offsets, *steering.values()]
    codes = _codes_told_by_spelling(table, [*used, formula.curve.expression] if formula.curve else used)
    columns, declared_labels = _read_as(
        table, used, [*grouped, *_columns_of([*clusters.values()])], [*categorical, *codes]
    )
    steering |= clusters
    features = [
        [(variable_for(expression, columns), powers) for expression, powers in term] for term in terms
    ]
    if formula.curve:
        formula.curve, variables = with_variables(formula.curve, columns)
        features = [[(variable, (1,))] for variable in variables]
    written = [_written(term) for term in features]
    is_plain_sum = bool(terms) and all(len(term) == 1 and term[0][1] == (1,) for term in terms)
    is_plain_sum &= not formula.has_bars
    start, stop = len(formula.endogenous), len(written) - len(formula.instruments)
    endogenous, exogenous, instruments = map(
        _in_order, (written[:start], written[start:stop], written[stop:])
    )
    is_plain_sum &= not any(variable.spline for term in features for variable, _ in term)
    roles = Roles(
        columns,
        variable_for(target, columns, target_name),
        kind,
        log_target,
        {variable.name: variable for term in features for variable, _ in term},
        endogenous + exogenous if asked.formula and not is_plain_sum else None,
        formula.intercept and not asked.no_intercept,
        [variable_for(offset, columns) for offset in offsets],
        {option: variable_for(expression, columns) for option, expression in steering.items()},
        declared_labels,
        notices,
        header=table.names,
    )
    roles.curve, roles.endogenous, roles.instruments = formula.curve, endogenous, instruments
    roles.effects = [
        AbsorbedEffect(tuple(variable_for(["column", name], columns) for name in own))
        for own in formula.effects
    ]
    for first, second in formula.surfaces:
        label, margins = spelt(["s", first[1], second[1]]), [as_term(first), as_term(second)]
        for own in (margins[:1], margins[1:], margins):
            roles.surfaces.setdefault(frozenset(own), label)
    if asked.formula:
        backquotes = {name: typed_name(name) for name in columns}
        roles.term_texts = dict(map(partial(_label_and_text, backquotes), written, typed, strict=True))
        roles.offset_texts = [spelt(["offset", offset], backquotes) for offset in formula.offsets]
    return roles


def _as_category(expression: Expression) -> Expression:
    return ["truth" if expression[0] in COMPARISONS else "C", expression]


def _columns_of(expressions: Sequence[Expression]) -> list[str]:
    return list(dict.fromkeys(name for expression in expressions for name in columns_in(expression)))


def _formula(
    table: InputTable, spec: Spec, steering: dict[str, Expression], categorical: list[str], wish: Wish
) -> tuple[Formula, list[Notice]]:
    """As typed, or as -y and -x amount to; and what was left out unasked."""
    asked, notices = spec.columns, list[Notice]()
    excluded = match_names(asked.exclude, table.names)
    flags = flags_by_column(steering)
    free = [name for name in table.names if name not in excluded and name not in flags]
    if asked.formula and not DOT.search(asked.formula):
        return parse_with_bars(asked.formula, table.names, []), notices
    if asked.formula and spec.precedent:
        features = match_names(spec.precedent.features, table.names)
        return parse_with_bars(asked.formula, table.names, [n for n in features if n in free]), notices
    if asked.formula:
        defaults, notices = usable_columns(table, free, categorical)
        formula = parse_with_bars(asked.formula, table.names, defaults)
        named = [find_name(name, table.names) or name for name in names_in(asked.formula)]
        return formula, [*notices, *left_out_notices(steering, [*named, *excluded])]
    curve = spec.parameters.curve
    if curve and curve.lower() not in NAMED_CURVES:
        declared = [name for name, _ in (*spec.parameters.start, *spec.parameters.bounds)]
        if spec.precedent:  # the new file's columns must not change which names are parameters
            match_names(spec.precedent.features, table.names)
            declared += spec.precedent.parameters
        left, right = parse_curve(curve, table.names, declared)
        return Formula(left, _plain_terms(columns_in(right.expression)), curve=right), notices
    features = match_names(asked.features, table.names)
    if asked.target:
        target = match_name(asked.target, table.names)
    else:
        options = [name for name in table.names if name not in excluded and name not in features]
        target = default_target(table, options, flags, wish)
    if target in features:
        raise UsageError(f"{quoted(target)} is the target, so it cannot be a feature too. Drop it from -x.")
    if not features:
        features, notices = usable_columns(table, [name for name in free if name != target], categorical)
        notices += left_out_notices(steering, [target, *excluded])
    features = [name for name in features if name not in excluded]
    if not curve:
        return Formula(["column", target], _plain_terms(features)), notices
    if not asked.features:
        features = [column.name for column in table.columns(features) if not column.is_label]
    if len(features) != 1:
        raise UsageError(
            f"--curve {curve} takes one column to explain {quoted(target)} with. Name it with -x: "
            f"{listed(features or free, 20)}."
        )
    return Formula(
        ["column", target], _plain_terms(features), curve=named_curve(curve.lower(), features[0])
    ), notices


def _plain_terms(names: Sequence[str]) -> list[list[WrittenFactor]]:
    return [[(["column", name], (1,))] for name in names]


def _codes_told_by_spelling(table: InputTable, expressions: list[Expression]) -> list[str]:
    """The numbers that are compared with text in quotes, and must be labels so that "3.10" is not 3.1."""
    quoted_names = set().union(*map(matched_with_text, expressions))
    numbers = [name for name in sorted(quoted_names) if table.may_hold(name, "number")]
    table.survey(numbers)
    return [column.name for column in table.columns(numbers, labels=numbers) if column.kind == "label"]


def _read_as(
    table: InputTable, used: list[Expression], grouped: list[str], categorical: list[str]
) -> tuple[dict[str, Column], set[str]]:
    """How each column in use is read, and which were asked for as labels. One that is also computed with
    stays a number, as does a `grouped` one of plain whole numbers, which is far faster than labels.
    """
    used = [*used, *(["C", ["column", name]] for name in grouped if not table.take_as_identifier(name))]
    as_labels = [expression for expression in used if expression[0] == "C" and expression[1][0] == "column"]
    computed = [expression for expression in used if expression[0] != "C" or expression[1][0] != "column"]
    declared = {*categorical, *_columns_of(as_labels)}
    columns = table.columns(
        list(dict.fromkeys([*_columns_of(used), *grouped])),
        labels=declared - set(_columns_of(computed)) | set(categorical),
    )
    for column in columns:
        if column.kind == "empty":
            way_out = f" {table.restriction}. Check those rows." if table.restriction else ". Choose another."
            raise DataError(f"Column {quoted(column.name)} of {table.name} has no values in any row{way_out}")
    return {column.name: column for column in columns}, declared


def _written(factors: list[tuple[Variable, tuple[int, ...]]]) -> WrittenTerm:
    term: WrittenTerm = {}
    for variable, powers in factors:
        if variable.levels is not None and powers != (1,):
            raise UsageError(f"{quoted(variable.name)} holds labels, so it has no powers.")
        if variable.levels is None and variable.name in term:  # as in a:a^2
            powers = tuple(sorted({first + second for first in term[variable.name] for second in powers}))
        term[variable.name] = powers
    return term


def _in_order(terms: list[WrittenTerm]) -> list[WrittenTerm]:
    """Main effects first, as R orders them, with each distinct term once."""
    distinct: dict[frozenset[object], WrittenTerm] = {}
    for term in sorted(terms, key=len):
        distinct.setdefault(frozenset(term.items()), term)
    return list(distinct.values())


def _label_and_text(
    backquotes: dict[str, str], term: WrittenTerm, typed: list[WrittenFactor]
) -> tuple[str, str]:
    label = ":".join(powers_label(name, powers) for name, powers in term.items())
    return label, ":".join(
        powers_label(as_term(expression, backquotes), powers) for expression, powers in typed
    )
