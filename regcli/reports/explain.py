"""One screen on what drives a model."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

import numpy as np

from regcli.analysis.results.questions import AverageEffect, ExplainResult, ResponseCurve
from regcli.core.plot import Axis, Plot
from regcli.core.report import Json, Report, Section, Table, Text
from regcli.core.text import counted
from regcli.fitted.serialise import to_json
from regcli.reports.plots.parts import MOST_LINES, known_heights, line
from regcli.reports.words import describe_errors, estimates_table, interval_headings, metric_label, short

_SHOWN_COLUMNS = 10
_MOST_EFFECTS = 20
"""With more effects than this, only the leading columns' clearest levels are shown."""
_SHOWN_LEVELS = 3
_SHOWN_CURVES = 3
_BAR_WIDTH = 30
_EIGHTHS = ("", "▏", "▎", "▍", "▌", "▋", "▊", "▉")


def explain_report(result: ExplainResult, dates: Collection[str]) -> Report:
    """Report the columns' importances and effects, or the differences between one column's levels."""
    fields = to_json(result)
    if result.pairs is None:
        title = f"What drives {result.target}?"
        body = [*_importance_sections(result), *_effect_sections(result, dates)]
        table = _effects_with_importances(result, fields["effects"])
    else:
        title = f"Differences in {result.scale} between the levels of {result.effects[0].column}"
        body = list(_pair_sections(result))
        table = Table.of(fields["pairs"])
    basis = "from the model alone" if result.n is None else f"on {counted(result.n, 'row')}"
    sections = [Text(f"{title} ({result.method}, {basis})", "title"), *body]
    if remarks := " ".join(_remarks(result)):
        sections.append(Text(remarks))
    return Report(fields, table, sections, result.notices, lambda: _curve_plots(result, dates))


def _effects_with_importances(result: ExplainResult, effects: list[Json]) -> Table:
    if not effects:
        return Table.of([{"column": curve.column} for curve in result.curves])
    importances = {importance.column: importance.value for importance in result.importance}
    return Table.of([effect | {"importance": importances.get(effect["column"])} for effect in effects])


def _importance_sections(result: ExplainResult) -> Iterator[Section]:
    if not result.importance:
        return
    shown = result.importance[:_SHOWN_COLUMNS]
    if len(shown) < len(result.importance):
        subject = f"each of the {len(shown)} leading columns of {len(result.importance):,}"
    else:
        subject = "a column"
    metric = metric_label(result.metric or "")
    yield Text(f"Rise in {metric} (from {short(result.error)}) when {subject} is shuffled", "title")
    largest = shown[0].value
    rows = [[importance.column, importance.value, _bar(importance.value, largest)] for importance in shown]
    yield Table(["", "", ""], rows, decimals=_decimals_for_four_digits(largest))


def _bar(value: float, largest: float) -> str:
    share = value / largest if largest > 0 else 0
    if not share > 0:
        return ""
    whole, eighths = divmod(round(8 * _BAR_WIDTH * share), 8)
    return "█" * whole + _EIGHTHS[eighths]


def _decimals_for_four_digits(value: float) -> int | None:
    """Return None for a value that needs an exponent."""
    if 1e-5 < value < 1e9:
        return max(0, 3 - math.floor(math.log10(value)))
    return None


def change_of(effect: AverageEffect, dates: Collection[str] = ()) -> str:
    """Say what change in its column an effect is of."""
    if effect.level is None:
        return "+1 day" if effect.column in dates else "+1"
    return effect.level if effect.reference is None else f"{effect.reference} → {effect.level}"


def _effect_sections(result: ExplainResult, dates: Collection[str]) -> Iterator[Section]:
    shown = _shown_effects(result.effects)
    if not shown:
        return
    if shown[0].class_ is None:
        headings = ["column", "change"]
        labels = [[effect.column, change_of(effect, dates)] for effect in shown]
    else:
        headings = ["column", "change", "class"]
        labels = [[effect.column, change_of(effect, dates), effect.class_ or ""] for effect in shown]
    title = f"Effect on {result.scale}" if result.n is None else f"Average effect on {result.scale}"
    yield estimates_table(headings, labels, [effect.figures for effect in shown], result.level, title=title)
    if len(shown) < len(result.effects):
        yield Text(f"These are the clearest of {len(result.effects):,} effects; --format csv has all.")


def _shown_effects(effects: Sequence[AverageEffect]) -> list[AverageEffect]:
    """Choose the effects that fit on a screen, with those of one column together and in their order."""
    by_column = defaultdict(list)
    for effect in effects:
        by_column[effect.column].append(effect)
    if len(effects) <= _MOST_EFFECTS:
        return [effect for of_column in by_column.values() for effect in of_column]
    shown = []
    for of_column in list(by_column.values())[:_SHOWN_COLUMNS]:
        clarities = np.array([_clarity(effect) for effect in of_column])
        clearest = np.argsort(-clarities, kind="stable")[:_SHOWN_LEVELS]
        shown += [of_column[place] for place in sorted(clearest)]
    return shown


def _clarity(effect: AverageEffect) -> float:
    """Judge an effect by its statistic, where it has one, since rare levels have the wildest estimates."""
    figures = effect.figures
    size = figures.estimate if np.isnan(figures.statistic) else figures.statistic
    return float(np.nan_to_num(abs(size)))


def _pair_sections(result: ExplainResult) -> Iterator[Section]:
    pairs = result.pairs or []
    figures = [pair.figures for pair in pairs]
    if pairs[0].class_ is not None:
        labels = [[f"{pair.b} − {pair.a}", pair.class_] for pair in pairs]
        yield estimates_table(["levels", "class"], labels, figures, result.level)
        return
    yield estimates_table(["levels"], [[f"{pair.b} − {pair.a}"] for pair in pairs], figures, result.level)
    for curve in result.curves:
        yield _means_table(curve, result.level)


def _means_table(curve: ResponseCurve, level: float) -> Table:
    headings = ["level", "mean"]
    columns: list[Sequence[object]] = [curve.at, curve.prediction]
    if curve.lower and curve.upper:
        headings += interval_headings(level)
        columns += [curve.lower, curve.upper]
    return Table(headings, list(zip(*columns, strict=True)), "Mean prediction at each level")


def _remarks(result: ExplainResult) -> Iterator[str]:
    if result.weights:
        yield f"Averages are weighted by {result.weights}."
    if result.errors.standard_errors:
        if result.pairs is not None:
            yield "p is adjusted by Holm's method, and the intervals are not."
        yield f"Standard errors: {describe_errors(result.errors)}."
    if samples := _uses_by_sample_size(result):
        phrases = (f"{count:,} rows for the {' and '.join(uses)}" for count, uses in samples.items())
        yield f"From a random {', and '.join(phrases)}."


def _uses_by_sample_size(result: ExplainResult) -> dict[int, list[str]]:
    uses = defaultdict(list)
    if result.sampled and result.importance:
        uses[result.sampled].append("importances")
    if result.curves_sampled:
        if result.effects_sampled:
            uses[result.curves_sampled].append("effects")
        uses[result.curves_sampled].append("curves" if result.pairs is None else "means")
    return uses


def _curve_plots(result: ExplainResult, dates: Collection[str]) -> list[Plot]:
    """Plot the mean prediction along the leading numeric columns, all on one scale."""
    by_column: dict[str, list[ResponseCurve]] = defaultdict(list)
    for curve in result.curves:
        if len(curve.at) > 2 and not isinstance(curve.at[0], str):
            by_column[curve.column].append(curve)
    title = "Mean prediction along the leading columns"
    y_axis = Axis(result.target if result.n is None else result.scale)
    plots = []
    for column, curves in list(by_column.items())[:_SHOWN_CURVES]:
        series = [
            line(np.array(curve.at), curve.prediction, curve.class_ or "", curve.lower, curve.upper)
            for curve in curves[:MOST_LINES]
        ]
        plots.append(Plot(title, Axis(column, dates=column in dates), y_axis, series, is_panel=True))
    heights = known_heights([series for plot in plots for series in plot.series])
    if not heights:
        return []
    shared_axis = replace(y_axis, limits=(min(heights), max(heights)))
    return [replace(plot, y=shared_axis) for plot in plots]
