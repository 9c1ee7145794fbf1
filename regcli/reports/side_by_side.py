"""Several models in one table, as a paper has them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from regcli.analysis.results.questions import Estimated, ShownModel
from regcli.core.report import Marked, Notice, Report, Section, Table, Text, is_blank
from regcli.core.text import listed
from regcli.design.design import Design
from regcli.design.terms import Factor, product_name
from regcli.fitted.serialise import to_json
from regcli.models.figures import Coefficient
from regcli.reports.coefficients import label_of
from regcli.reports.curve_plots import dates_in
from regcli.reports.explain import change_of
from regcli.reports.words import describe_errors, describe_params, metric_label

_STARS = {0.001: "***", 0.01: "**", 0.05: "*"}
_FIT = ("r2", "adj_r2", "within_r2", "rmse", "pinball", "auc", "log_likelihood", "aic", "bic")


class _Entry(NamedTuple):
    figures: dict[str, float]
    """The estimate, then its error or the ends of its interval."""
    p_value: float


def _entry(row: Coefficient | Estimated, ratios: bool) -> _Entry:
    has_ratio = ratios and not is_blank(getattr(row, "ratio", None))
    names = ("ratio", "ratio_low", "ratio_high") if has_ratio else ("estimate", "std_error")
    return _Entry({name: getattr(row, name) for name in names}, row.p_value)


def common_spellings(designs: Sequence[Design]) -> list[dict[str, str]]:
    """Map each design's terms to their first spelling in any of them, since a:b and b:a are one term."""
    first: dict[frozenset[Factor], str] = {}
    return [
        {
            product_name(factors): first.setdefault(frozenset(factors), product_name(factors))
            for factors in design.products
        }
        for design in designs
    ]


def common_label(row: Coefficient, spellings: Mapping[str, str]) -> str:
    return label_of(replace(row, term=spellings.get(row.term, row.term)))


def _coefficients(model: ShownModel, spellings: Mapping[str, str], ratios: bool) -> dict[str, _Entry]:
    return {common_label(row, spellings): _entry(row, ratios) for row in model.fit.coefficients}


def _effects(model: ShownModel) -> dict[str, _Entry]:
    return {
        ": ".join(filter(None, [effect.class_, effect.column, change_of(effect)])): _entry(
            effect.figures, False
        )
        for effect in model.effects or ()
    }


def _facts(model: ShownModel, target: str) -> dict[str, object]:
    fit = model.fit
    return {
        "target": target,
        **({"classes": f"{', '.join(fit.classes[1:])} against {fit.classes[0]}"} if fit.classes else {}),
        "method": ", ".join(filter(None, [fit.method, describe_params(fit.params)])),
        **({"absorbed": ", ".join(effect.term for effect in fit.absorbed)} if fit.absorbed else {}),
        **({"instrumented": ", ".join(stage.term for stage in fit.first_stage)} if fit.first_stage else {}),
        "n": fit.n,
        **{name: fit.metrics[name] for name in _FIT if not is_blank(fit.metrics.get(name))},
        "standard_errors": describe_errors(fit.errors) if fit.errors.standard_errors else "none",
    }


def _cells(entry: _Entry | None) -> tuple[object, object]:
    """The upper and the lower."""
    if entry is None:
        return None, None
    estimate, *below = entry.figures.values()
    if is_blank(estimate):
        return "dropped", None
    stars = next((marks for level, marks in _STARS.items() if entry.p_value < level), "")
    if is_blank(below[0]):
        return estimate, None
    return Marked([estimate], after=stars), Marked(below, *("()" if len(below) == 1 else "[]"))


def _block(entries: Sequence[dict[str, _Entry]]) -> Iterator[list[object]]:
    for label in dict.fromkeys(label for own in entries for label in own):
        upper, lower = zip(*(_cells(own.get(label)) for own in entries), strict=True)
        yield [label, *upper]
        if any(lower):
            yield ["", *lower]


def _records(entries: Sequence[dict[str, _Entry]], prefix: str = "") -> Iterator[list[object]]:
    """For a program: a spreadsheet would read (0.5) as a negative number."""
    keys = dict.fromkeys(
        (label, name) for own in entries for label, entry in own.items() for name in entry.figures
    )
    for label, name in keys:
        yield [
            label,
            prefix + name,
            *(own[label].figures.get(name) if label in own else None for own in entries),
        ]


def side_by_side(
    models: Sequence[ShownModel], designs: Sequence[Design], ratio: str | None, notices: list[Notice]
) -> Report:
    """`ratio` names what exp(coefficient) is, if that is to be shown."""
    coefficients = [
        _coefficients(model, spellings, bool(ratio))
        for model, spellings in zip(models, common_spellings(designs), strict=True)
    ]
    effects = list(map(_effects, models))
    facts = [_facts(model, design.fitted_target) for model, design in zip(models, designs, strict=True)]
    names = [model.name for model in models]
    order = [
        name
        for name in ("target", "classes", "method", "absorbed", "instrumented", "n", *_FIT, "standard_errors")
        if any(name in own for own in facts)
    ]
    rows, rules = list(_block(coefficients)), []
    if any(effects):
        rules.append(len(rows))
        rows += [["Average effects", *[None] * len(models)], *_block(effects)]
    rules.append(len(rows))
    kinds = {own["standard_errors"] for own in facts}
    for name in order[: -1 if len(kinds) == 1 else None]:
        label = {"standard_errors": "errors"}.get(name) or metric_label(name)
        rows.append([label, *(own.get(name) for own in facts)])
    notes = [f"{ratio.capitalize()}s, with {models[0].fit.level:.0%} intervals in brackets."] if ratio else []
    if kinds != {"none"}:
        kind = f" ({kinds.pop()})" if len(kinds) == 1 else ""
        where = (
            "in parentheses"
            if any("std_error" in e.figures for own in (*coefficients, *effects) for e in own.values())
            else "lie behind them"
        )
        notes.append(f"Standard errors{kind} {where}. *p<0.05, **p<0.01, ***p<0.001.")
    if dates := dict.fromkeys(name for design in designs for name in dates_in(design)):
        notes.append(f"Dates count in days from 1970: {listed(dates)}.")
    records = [*_records(coefficients), *_records(effects, "effect_")]
    records += [["", name, *(own.get(name) for own in facts)] for name in order]
    sections: list[Section] = [
        Table(["", *names], rows, rules=rules),
        *([Text(" ".join(notes))] if notes else []),
    ]
    fields = {"models": to_json(list(models)), "notices": to_json(notices)}
    return Report(fields, Table(["term", "statistic", *names], records), sections, notices)
