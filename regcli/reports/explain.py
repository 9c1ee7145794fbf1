"""One screen on what drives a model."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import replace

import numpy as np

from regcli.analysis.results.questions import AverageEffect, ExplainResult, ResponseCurve
from regcli.core.plot import Axis, Plot
from regcli.core.report import Report, Section, Table, Text
from regcli.core.text import counted
from regcli.fitted.serialise import to_json
from regcli.reports import plots
from regcli.reports.words import describe_errors, estimates_table, interval_headings, metric_label, short

_SHOWN_COLUMNS = 10
_SHOWN_LEVELS = 3
_SHOWN_CURVES = 3
_BAR_WIDTH = 30


def explain_report(result: ExplainResult, dates: Collection[str]) -> Report:
    fields, rows = (
        to_json(result),
        "from the model alone" if result.n is None else f"on {counted(result.n, 'row')}",
    )
    if result.pairs is not None:
        title = f"Differences in {result.scale} between the levels of {result.effects[0].column}"
        sections, table = list(_pair_sections(result)), Table.of(fields["pairs"])
    else:
        title = f"What drives {result.target}?"
        sections = [*_importance_sections(result), *_effect_sections(result, dates)]
        values = {item.column: item.value for item in result.importance}
        records = [row | {"importance": values.get(row["column"])} for row in fields["effects"]]
        table = Table.of(records or [{"column": curve.column} for curve in result.curves])
    sections = [Text(f"{title} ({result.method}, {rows})", "title"), *sections]
    sections += [Text(about)] if (about := " ".join(_about(result))) else []
    return Report(fields, table, sections, result.notices, lambda: _curve_plots(result, dates))


def _bar(share: float) -> str:
    whole, eighths = divmod(round(8 * _BAR_WIDTH * share) if share > 0 else 0, 8)
    return "█" * whole + " ▏▎▍▌▋▊▉"[eighths].strip()


def _importance_sections(result: ExplainResult) -> Iterator[Section]:
    if not result.importance:
        return
    shown, top = result.importance[:_SHOWN_COLUMNS], result.importance[0].value
    rows = [[item.column, item.value, _bar(item.value / top if top > 0 else 0)] for item in shown]
    which = f"the {len(shown)} leading columns of {len(result.importance):,}"
    subject = f"each of {which} is" if len(result.importance) > len(shown) else "a column is"
    label = metric_label(result.metric or "")
    yield Text(f"Rise in {label} (from {short(result.error)}) when {subject} shuffled", "title")
    yield Table(
        ["", "", ""], rows, decimals=max(0, 3 - int(np.log10(top) // 1)) if 1e-5 < top < 1e9 else None
    )


def change_of(effect: AverageEffect, dates: Collection[str] = ()) -> str:
    if effect.level is None:
        return "+1 day" if effect.column in dates else "+1"
    return effect.level if effect.reference is None else f"{effect.reference} → {effect.level}"


def _effect_sections(result: ExplainResult, dates: Collection[str]) -> Iterator[Section]:
    by_column = defaultdict(list)
    for effect in result.effects:
        by_column[effect.column].append(effect)
    shown: list[AverageEffect] = []
    is_short = len(result.effects) <= 2 * _SHOWN_COLUMNS
    for own in list(by_column.values())[: None if is_short else _SHOWN_COLUMNS]:
        largest = sorted(own, key=_prominence, reverse=True)[: None if is_short else _SHOWN_LEVELS]
        shown += [effect for effect in own if any(effect is other for other in largest)]
    if not shown:
        return
    has_classes = shown[0].class_ is not None
    labels = [[e.column, change_of(e, dates), *([e.class_] if has_classes else [])] for e in shown]
    headings = ["column", "change", *(["class"] if has_classes else [])]
    title = f"{'Effect' if result.n is None else 'Average effect'} on {result.scale}"
    yield estimates_table(headings, labels, [effect.figures for effect in shown], result.level, title=title)
    if len(shown) < len(result.effects):
        yield Text(f"These are the clearest of {len(result.effects):,} effects; --format csv has all.")


def _prominence(effect: AverageEffect) -> float:
    """By its statistic, where it has one, since rare levels have the wildest estimates."""
    figures = effect.figures
    return float(np.nan_to_num(abs(figures.estimate if np.isnan(figures.statistic) else figures.statistic)))


def _pair_sections(result: ExplainResult) -> Iterator[Section]:
    pairs = result.pairs or []
    has_classes = pairs[0].class_ is not None
    labels = [[f"{pair.b} − {pair.a}", *([pair.class_] if has_classes else [])] for pair in pairs]
    headings = ["levels", *(["class"] if has_classes else [])]
    yield estimates_table(headings, labels, [pair.figures for pair in pairs], result.level)
    for curve in result.curves if not has_classes else ():
        columns = [curve.at, curve.prediction, *filter(None, [curve.lower, curve.upper])]
        headings = ["level", "mean", *interval_headings(result.level)][: len(columns)]
        yield Table(headings, list(zip(*columns, strict=True)), "Mean prediction at each level")


def _about(result: ExplainResult) -> Iterator[str]:
    if result.weights:
        yield f"Averages are weighted by {result.weights}."
    if result.errors.standard_errors:
        if result.pairs is not None:
            yield "p is adjusted by Holm's method, and the intervals are not."
        yield f"Standard errors: {describe_errors(result.errors)}."
    samples = defaultdict(list)
    if result.sampled and result.importance:
        samples[result.sampled].append("importances")
    if result.curves_sampled:
        samples[result.curves_sampled] += ["effects"] if result.effects_sampled else []
        samples[result.curves_sampled].append("curves" if result.pairs is None else "means")
    if samples:
        parts = (f"{count:,} rows for the {' and '.join(what)}" for count, what in samples.items())
        yield f"From a random {', and '.join(parts)}."


def _curve_plots(result: ExplainResult, dates: Collection[str]) -> list[Plot]:
    by_column: dict[str, list[ResponseCurve]] = defaultdict(list)
    for curve in result.curves:
        if len(curve.at) > 2 and not isinstance(curve.at[0], str):
            by_column[curve.column].append(curve)
    found = []
    for column, curves in list(by_column.items())[:_SHOWN_CURVES]:
        series = [
            plots.line(np.array(c.at), c.prediction, c.class_ or "", c.lower, c.upper)
            for c in curves[: plots.MOST_LINES]
        ]
        scale = result.scale if result.n is not None else result.target
        title = "Mean prediction along the leading columns"
        found.append(Plot(title, Axis(column, dates=column in dates), Axis(scale), series, is_panel=True))
    values = [
        v
        for plot in found
        for one in plot.series
        for own in (one.y, *one.band)
        for v in own
        if not np.isnan(v)
    ]
    return (
        [replace(plot, y=replace(plot.y, limits=(min(values), max(values)))) for plot in found]
        if values
        else []
    )
