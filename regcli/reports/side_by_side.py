"""Several models in one table, as a paper has them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from regcli.analysis.results.questions import Estimated, ShownModel
from regcli.core.report import Marked, Notice, Report, Section, Table, Text, is_blank
from regcli.core.text import listed
from regcli.design.design import Design
from regcli.fitted.serialise import to_json
from regcli.models.figures import Coefficient
from regcli.reports.coefficients import common_label, common_spellings
from regcli.reports.explain import change_of
from regcli.reports.words import dates_in, describe_errors, describe_params, metric_label

_STARS = {0.001: "***", 0.01: "**", 0.05: "*"}
_METRICS = ("r2", "adj_r2", "within_r2", "rmse", "pinball", "auc", "log_likelihood", "aic", "bic")
_FACTS = ("target", "classes", "method", "absorbed", "instrumented", "n", *_METRICS, "standard_errors")


@dataclass(frozen=True)
class _Entry:
    """What one model has for one term or effect."""

    figures: dict[str, float]
    """The estimate comes first, and then its error or the ends of its interval."""
    p_value: float


@dataclass(frozen=True)
class _Column:
    """What the table shows of one model, by the labels of its rows."""

    name: str
    coefficients: dict[str, _Entry]
    effects: dict[str, _Entry]
    facts: dict[str, object]


def side_by_side(
    models: Sequence[ShownModel], designs: Sequence[Design], ratio: str | None, notices: list[Notice]
) -> Report:
    """Give each model a column. `ratio` names what exp(coefficient) is, if that is to be shown."""
    columns = [
        _Column(
            name=model.name,
            coefficients=_coefficients(model, spellings, as_ratios=bool(ratio)),
            effects=_effects(model),
            facts=_facts(model, design.fitted_target),
        )
        for model, design, spellings in zip(models, designs, common_spellings(designs), strict=True)
    ]
    notes = []
    if ratio:
        notes.append(f"{ratio.capitalize()}s, with {models[0].fit.level:.0%} intervals in brackets.")
    if _kinds_of_errors(columns) != {"none"}:
        notes.append(_note_on_errors(columns))
    if dates := dict.fromkeys(name for design in designs for name in dates_in(design)):
        notes.append(f"Dates count in days from 1970: {listed(dates)}.")
    sections: list[Section] = [_table_to_read(columns)]
    if notes:
        sections.append(Text(" ".join(notes)))
    fields = {"models": to_json(list(models)), "notices": to_json(notices)}
    return Report(fields, _table_for_programs(columns), sections, notices)


def _with_error(row: Coefficient | Estimated) -> _Entry:
    return _Entry({"estimate": row.estimate, "std_error": row.std_error}, row.p_value)


def _as_ratio(row: Coefficient) -> _Entry:
    return _Entry({field: getattr(row, field) for field in ("ratio", "ratio_low", "ratio_high")}, row.p_value)


def _coefficients(model: ShownModel, spellings: Mapping[str, str], as_ratios: bool) -> dict[str, _Entry]:
    entries = {}
    for row in model.fit.coefficients:
        has_ratio = as_ratios and not is_blank(row.ratio)
        entries[common_label(row, spellings)] = _as_ratio(row) if has_ratio else _with_error(row)
    return entries


def _effects(model: ShownModel) -> dict[str, _Entry]:
    entries = {}
    for effect in model.effects or ():
        label = ": ".join(part for part in (effect.class_, effect.column, change_of(effect)) if part)
        entries[label] = _with_error(effect.figures)
    return entries


def _facts(model: ShownModel, target: str) -> dict[str, object]:
    fit = model.fit
    params = describe_params(fit.params)
    facts: dict[str, object] = {
        "target": target,
        "method": f"{fit.method}, {params}" if params else fit.method,
        "n": fit.n,
        "standard_errors": describe_errors(fit.errors) if fit.errors.standard_errors else "none",
    }
    if fit.classes:
        facts["classes"] = f"{', '.join(fit.classes[1:])} against {fit.classes[0]}"
    if fit.absorbed:
        facts["absorbed"] = ", ".join(effect.term for effect in fit.absorbed)
    if fit.first_stage:
        facts["instrumented"] = ", ".join(stage.term for stage in fit.first_stage)
    return facts | {name: fit.metrics[name] for name in _METRICS if not is_blank(fit.metrics.get(name))}


def _known_facts(columns: Sequence[_Column]) -> list[str]:
    return [name for name in _FACTS if any(name in column.facts for column in columns)]


def _kinds_of_errors(columns: Sequence[_Column]) -> set[object]:
    return {column.facts["standard_errors"] for column in columns}


def _note_on_errors(columns: Sequence[_Column]) -> str:
    kinds = _kinds_of_errors(columns)
    shared_kind = f" ({kinds.pop()})" if len(kinds) == 1 else ""
    entries = [
        entry for column in columns for entry in (*column.coefficients.values(), *column.effects.values())
    ]
    where = "in parentheses" if any("std_error" in entry.figures for entry in entries) else "lie behind them"
    return f"Standard errors{shared_kind} {where}. *p<0.05, **p<0.01, ***p<0.001."


def _table_to_read(columns: Sequence[_Column]) -> Table:
    """Tabulate the coefficients, any effects, and the facts of each fit, with rules between them."""
    rows = list(_paired_rows([column.coefficients for column in columns]))
    rules = [len(rows)]
    if any(column.effects for column in columns):
        rows.append(["Average effects", *[None] * len(columns)])
        rows += _paired_rows([column.effects for column in columns])
        rules.append(len(rows))
    for name in _known_facts(columns):
        cells = [column.facts.get(name) for column in columns]
        if name != "standard_errors":
            rows.append([metric_label(name), *cells])
        elif len(_kinds_of_errors(columns)) > 1:  # a kind that they share is named in the note
            rows.append(["errors", *cells])
    return Table(["", *(column.name for column in columns)], rows, rules=rules)


def _paired_rows(by_model: Sequence[dict[str, _Entry]]) -> Iterator[list[object]]:
    """Yield a row of estimates for each label, and beneath it a row of any errors or intervals."""
    for label in dict.fromkeys(label for entries in by_model for label in entries):
        upper, lower = zip(*(_upper_and_lower(entries.get(label)) for entries in by_model), strict=True)
        yield [label, *upper]
        if any(lower):
            yield ["", *lower]


def _upper_and_lower(entry: _Entry | None) -> tuple[object, Marked | None]:
    if entry is None:
        return None, None
    estimate, *uncertainty = entry.figures.values()
    if is_blank(estimate):
        return "dropped", None
    if is_blank(uncertainty[0]):
        return estimate, None
    stars = next((marks for level, marks in _STARS.items() if entry.p_value < level), "")
    lower = Marked(uncertainty, "(", ")") if len(uncertainty) == 1 else Marked(uncertainty, "[", "]")
    return Marked([estimate], after=stars), lower


def _table_for_programs(columns: Sequence[_Column]) -> Table:
    """Give each figure a row with no marks, since a spreadsheet would read (0.5) as a negative number."""
    rows = list(_plain_rows([column.coefficients for column in columns]))
    rows += _plain_rows([column.effects for column in columns], prefix="effect_")
    for name in _known_facts(columns):
        rows.append(["", name, *(column.facts.get(name) for column in columns)])
    return Table(["term", "statistic", *(column.name for column in columns)], rows)


def _plain_rows(by_model: Sequence[dict[str, _Entry]], prefix: str = "") -> Iterator[list[object]]:
    keys = dict.fromkeys(
        (label, field) for entries in by_model for label, entry in entries.items() for field in entry.figures
    )
    for label, field in keys:
        cells = [entries[label].figures.get(field) if label in entries else None for entries in by_model]
        yield [label, prefix + field, *cells]
