"""A whole formula, with any parts after a bar: y ~ x | firm + year | endogenous ~ instruments."""

from collections.abc import Sequence
from dataclasses import dataclass

from regcli.core.errors import UsageError
from regcli.core.text import find_name, listed, quoted
from regcli.design.formula import Formula, WrittenFactor, read_target, read_terms
from regcli.design.term_functions import VariableReader
from regcli.design.terms import powers_label
from regcli.design.variables import as_term
from regcli.tables.expression import columns_in, typed_name
from regcli.tables.meaning import check_function
from regcli.tables.syntax import (
    Call,
    Chain,
    Dot,
    Level,
    MalformedError,
    Name,
    Node,
    left_side,
    names_in,
    parse,
    parts_at,
    tokenise,
    walk,
)

_ALLOWED = (
    "A formula may use columns, + - * / : ^, C(), I(), poly(x, degree), ns(x, df), bs(x, df), s(x), offset() "
    "and functions like log()."
)
_SHAPES = (
    "Write 'y ~ x | firm + year' for effects, 'y ~ x | d ~ z' for instruments, or 'y ~ x | firm | d ~ z'."
)
_CONSTANTS = ("pi", "TRUE", "FALSE", "True", "False", "true", "false", "T", "F", "Inf", "inf")
"""A formula may hold these bare names, in some places, though they are no columns."""


@dataclass(frozen=True)
class _Parts:
    target: Node
    terms: Node
    effects: Node | None = None
    endogenous: Node | None = None
    instruments: Node | None = None


def has_dot(text: str) -> bool:
    return any(token.typed == "." for token in tokenise(text))


def has_bars(text: str, names: Sequence[str]) -> bool:
    """Tell whether a well-formed formula has a bar outside all parentheses."""
    return any(len(parts_at(side, "|")) > 1 for side in parts_at(parse(text, names), "~"))


def parse_formula(text: str, names: Sequence[str], default_features: Sequence[str]) -> Formula:
    """`default_features` is what a dot stands for."""
    symbols = [token.typed for token in tokenise(text)]
    if "~" not in symbols or "~" in (symbols[0], symbols[-1]):
        example = _SHAPES if "|" in symbols else "Write one as 'y ~ a + b'."
        raise UsageError(f"{quoted(text)} is not a formula. {example}")
    try:
        tree = parse(text, names)
        parts = _parts(tree, text)
        for node in walk(tree):
            if isinstance(node, Call):
                check_function(node)
        reader = VariableReader(names)
        _refuse_parameters(tree, names, reader)
        return _formula(parts, left_side(text), reader, default_features)
    except MalformedError as cause:
        advice = _SHAPES if symbols[-1] == "|" else _ALLOWED
        raise UsageError(f"Cannot read the formula {quoted(text)}. {cause} {advice}") from None


def _parts(tree: Node, text: str) -> _Parts:
    """In y ~ x | d ~ z, the bars bind tighter than the tildes, and so all stand in the middle."""
    sides = [parts_at(side, "|") for side in parts_at(tree, "~")]
    has_double_bar = any(isinstance(side[0], Chain) and "||" in side[0].operators for side in sides)
    match [] if has_double_bar else sides:
        case [[target], [terms]]:
            return _Parts(target, terms)
        case [[target], [terms, effects]]:
            return _Parts(target, terms, effects)
        case [[target], [terms, endogenous], [instruments]]:
            return _Parts(target, terms, None, endogenous, instruments)
        case [[target], [terms, effects, endogenous], [instruments]]:
            return _Parts(target, terms, effects, endogenous, instruments)
    if has_double_bar or any(len(side) > 1 for side in sides):
        raise UsageError(f"Cannot read the formula {quoted(text)}. {_SHAPES}")
    raise UsageError(f"{quoted(text)} is not a formula. Write one as 'y ~ a + b'.")


def _refuse_parameters(tree: Node, names: Sequence[str], reader: VariableReader) -> None:
    """Point to --curve if the names that are no columns look like the parameters of one."""
    if not any(isinstance(node, Chain) and node.level in (Level.PRODUCT, Level.POWER) for node in walk(tree)):
        return
    exact_names = set(names)
    unknown: dict[str, Name] = {}
    for node in names_in(tree):
        is_known = node.name in exact_names or node.name in _CONSTANTS
        if node.is_bare and not is_known and not find_name(node.name, names):
            unknown.setdefault(node.name, node)
    if not (len(unknown) > 1 or any(len(name) <= 2 for name in unknown)):
        return
    try:
        reader.meaning_of(next(iter(unknown.values())))
    except UsageError as error:
        advice = f"To fit {listed(unknown)} as parameters, use --curve in place of --formula."
        raise UsageError(f"{error} {advice}") from None


def _formula(parts: _Parts, left: str, reader: VariableReader, default_features: Sequence[str]) -> Formula:
    target = read_target(parts.target, reader)

    def terms_after_bar(part: Node | None, are_effects: bool = False) -> list[list[WrittenFactor]]:
        if part is None:
            return []
        if any(isinstance(node, Dot) for node in walk(part)):
            raise UsageError(f"A dot has no meaning after a bar. {_SHAPES}")
        of_part = read_terms(target, part, reader, are_effects=are_effects)
        if of_part.offsets:
            raise UsageError("An offset goes before the first bar. Move it there.")
        return of_part.terms

    absorbed = terms_after_bar(parts.effects, are_effects=True)
    endogenous = terms_after_bar(parts.endogenous)
    instruments = terms_after_bar(parts.instruments)
    if parts.instruments and not (endogenous and instruments):
        raise UsageError(f"The last ~ needs endogenous terms before it and instruments after it. {_SHAPES}")
    later_terms = absorbed + endogenous + instruments
    taken = {name for term in later_terms for factor, _ in term for name in columns_in(factor)}
    formula = read_terms(
        target, parts.terms, reader, [name for name in default_features if name not in taken]
    )
    if absorbed and not instruments:
        _refuse_two_part_instruments(left, formula.terms, absorbed)
    formula.effects = [list(map(_column, term)) for term in absorbed]
    formula.endogenous = endogenous
    formula.instruments = instruments
    formula.intercept |= bool(absorbed)
    return formula


def _refuse_two_part_instruments(
    target: str, before: list[list[WrittenFactor]], after: list[list[WrittenFactor]]
) -> None:
    """R's ivreg repeats the exogenous terms after the bar, where they would be taken for effects."""
    left, right = _spellings(before), _spellings(after)
    shared = [text for factors, text in left.items() if factors in right]
    if not shared:
        return
    endogenous = " + ".join(text for factors, text in left.items() if factors not in right)
    instruments = " + ".join(text for factors, text in right.items() if factors not in left)
    rewritten = f"{target} ~ {' + '.join(shared)} | {endogenous} ~ {instruments}"
    raise UsageError(
        f"{quoted(shared[0])} is on both sides of the bar, as in R's ivreg, but one bar absorbs effects. "
        f"For instruments, write '{rewritten if endogenous and instruments else 'y ~ x | d ~ z'}'. "
        "For effects, drop it before the bar, where a:b interacts without adding a and b."
    )


def _spellings(terms: list[list[WrittenFactor]]) -> dict[frozenset[str], str]:
    """The text of each term, by its factors in any order."""
    spellings = {}
    for term in terms:
        backquotes = {name: typed_name(name) for factor, _ in term for name in columns_in(factor)}
        factors = [powers_label(as_term(factor, backquotes), powers) for factor, powers in term]
        spellings[frozenset(factors)] = ":".join(factors)
    return spellings


def _column(factor: WrittenFactor) -> str:
    match factor:
        case (["column", str(name)] | ["C", ["column", str(name)]], (1,)):
            return name
    raise UsageError(
        "An absorbed effect is a column, or columns joined by a colon, as in '| firm + state:year'."
    )
