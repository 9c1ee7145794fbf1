"""The parts of a formula after a bar: y ~ x | firm + year | endogenous ~ instruments."""

import re
from collections.abc import Sequence

from regcli.core.errors import UsageError
from regcli.core.text import quoted
from regcli.design.formula import DOT, Formula, WrittenFactor, left_side, parse_formula
from regcli.design.terms import powers_label
from regcli.design.variables import as_term
from regcli.tables.expression import columns_in, split_at, typed_name

_SHAPES = (
    "Write 'y ~ x | firm + year' for effects, 'y ~ x | d ~ z' for instruments, or 'y ~ x | firm | d ~ z'."
)


def parse_with_bars(text: str, names: Sequence[str], default_features: Sequence[str]) -> Formula:
    if re.search(r"\bi\([^()]*\bref\s*=", text):
        raise UsageError("In place of i(t, ref = 0), write C(t) and add --reference t=0")
    main, *parts = split_at(text, "|")
    if not parts:
        return parse_formula(text, names, default_features)
    sides = split_at(parts.pop(), "~") if len(split_at(parts[-1], "~")) > 1 else []
    is_well_formed = len(parts) <= 1 and len(sides) in (0, 2) and len(split_at(main, "~")) == 2
    if not is_well_formed or not all(
        part.strip() and len(split_at(part, "~")) == 1 for part in parts + sides
    ):
        raise UsageError(f"Cannot read the formula {quoted(text)}. {_SHAPES}")

    def terms(part: str) -> list[list[WrittenFactor]]:
        found = parse_formula(f"{left_side(main)} ~ {part}", names, ())
        if found.offsets:
            raise UsageError("An offset goes before the first bar. Move it there.")
        return found.terms

    if any(DOT.search(part) for part in parts):
        raise UsageError(f"A dot has no meaning after a bar. {_SHAPES}")
    absorbed = [term for part in parts for term in terms(_with_colons(part))]
    endogenous, instruments = map(terms, sides) if sides else ([], [])
    if sides and not (endogenous and instruments):
        raise UsageError(f"The last ~ needs endogenous terms before it and instruments after it. {_SHAPES}")
    later_terms = absorbed + endogenous + instruments
    taken = {name for term in later_terms for factor, _ in term for name in columns_in(factor)}
    formula = parse_formula(main, names, [name for name in default_features if name not in taken])
    if not sides:
        _refuse_two_part_instruments(left_side(main), formula.terms, absorbed)
    formula.effects = [list(map(_column, term)) for term in absorbed]
    formula.endogenous = endogenous
    formula.instruments = instruments
    formula.intercept |= bool(absorbed)
    return formula


def _with_colons(effects: str) -> str:
    """fixest's a^b is a:b. A power stays as it is."""
    first, *others = split_at(effects, "^")
    return first + "".join(("^" if piece.lstrip()[:1].isdigit() else ":") + piece for piece in others)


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
