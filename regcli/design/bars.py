"""The parts of a formula after a bar: y ~ x | firm + year | endogenous ~ instruments."""

import re
from collections.abc import Sequence

from regcli.core.errors import UsageError
from regcli.core.text import quoted
from regcli.design.formula import Formula, WrittenFactor, left_side, parse_formula
from regcli.reading.expression import columns_in, split_at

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

    effects = [list(map(_column, term)) for part in parts for term in terms(":".join(split_at(part, "^")))]
    endogenous, instruments = map(terms, sides) if sides else ([], [])
    if sides and not (endogenous and instruments):
        raise UsageError(f"The last ~ needs endogenous terms before it and instruments after it. {_SHAPES}")
    taken = {name for term in endogenous + instruments for factor, _ in term for name in columns_in(factor)}
    taken.update(*effects)
    formula = parse_formula(main, names, [name for name in default_features if name not in taken])
    formula.effects, formula.endogenous, formula.instruments = effects, endogenous, instruments
    formula.intercept |= bool(effects)
    return formula


def _column(factor: WrittenFactor) -> str:
    match factor:
        case (["column", str(name)] | ["C", ["column", str(name)]], (1,)):
            return name
    raise UsageError(
        "An absorbed effect is a column, or columns joined by a colon, as in '| firm + state:year'."
    )
