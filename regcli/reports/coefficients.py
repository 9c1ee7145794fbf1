"""A fit's table of coefficients, and the sentences on how to read it."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from regcli.core.report import Either, Estimate, Figures, PValue, Ratio, Section, Table, Text, is_blank
from regcli.core.text import agreeing, counted, listed
from regcli.design.design import Design
from regcli.design.terms import INTERCEPT, Indicators
from regcli.fitted.predictor import Predictor
from regcli.fitted.result import FitResult
from regcli.models.figures import Coefficient
from regcli.reports.words import interval_headings

_SHORT_TABLE, _LONG_TABLE, _LEADING = 20, 100, 30


def is_exact(result: FitResult, design: Design) -> bool:
    """Whether the errors are only rounding."""
    return design.is_rounding(result.metrics["rmse"])


def label_of(row: Coefficient) -> str:
    return ":".join(filter(None, [row.class_, row.term]))


def leading(rows: Sequence[Coefficient], design: Design, count: int) -> list[Coefficient]:
    """By their statistics, or else by how far each moves the fit across its term's range."""
    spans = dict(zip(design.names, design.spans(), strict=True))

    def prominence(row: Coefficient) -> tuple[bool, float]:
        size = row.estimate * spans.get(row.term, 0) if is_blank(row.statistic) else row.statistic
        return not is_blank(row.statistic), 0 if is_blank(size) else abs(size)

    return sorted((row for row in rows if row.term != INTERCEPT), key=prominence, reverse=True)[:count]


def coefficient_sections(result: FitResult, predictor: Predictor) -> Iterator[Section]:
    rows, design, remarks = result.coefficients, predictor.design, []
    if is_exact(result, design):
        rows = _without_rounding(rows, design)
    if "lambda" in result.params and len(rows) > _SHORT_TABLE:
        rows = [row for row in rows if row.estimate != 0]
    zeros = len(result.coefficients) - len(rows)
    if len(rows) > _LONG_TABLE:
        order = "p" if result.errors.standard_errors else "size of effect"
        remarks.append(
            f"These are the {_LEADING} leading of {len(rows):,}, by {order}. --format csv has all."
        )
        rows = leading(rows, design, _LEADING)
    if zeros:
        others = f"{'Another' if remarks else 'The other'} {counted(zeros, 'coefficient')}"
        remarks.append(f"{others} {agreeing(zeros, 'is', 'are')} 0.")
    yield _table(rows, predictor, result.level)
    if remarks := [*remarks, *reference_levels(design)]:
        yield Text(" ".join(remarks))


def _without_rounding(rows: Sequence[Coefficient], design: Design) -> list[Coefficient]:
    spans = dict(zip(design.names, design.spans(), strict=True))
    return [
        replace(row.without_inference(), estimate=0.0)
        if row.term in spans and design.is_rounding(abs(row.estimate) * spans[row.term])
        else row.without_inference()
        for row in rows
    ]


def _table(rows: Sequence[Coefficient], predictor: Predictor, level: float) -> Table | Either:
    """Where the terminal is narrow, the intervals give way, or ratios get a table of their own."""
    ratio, ends = predictor.solution.ratio, interval_headings(level)
    labels = ({"class_": "class"} if rows and rows[0].class_ is not None else {}) | {"term": "term"}
    tests: dict[str, str] = {"estimate": Estimate("estimate")}
    ratios = {"ratio": Ratio(ratio)} if ratio else {}
    if not all(is_blank(row.std_error) for row in rows):
        statistic = "z" if is_blank(predictor.solution.test_df) else "t"
        tests |= {"std_error": "std error", "statistic": statistic}
        tests |= {"df": Figures("df")} if rows[0].df is not None else {}
        tests |= {"p_value": PValue("p")}
        if ratio:
            ratios |= {"ratio_low": Ratio(ends[0]), "ratio_high": Ratio(ends[1])}
        else:
            tests |= {"conf_low": ends[0], "conf_high": ends[1]}

    def table(headings: dict[str, str], optional: Sequence[Sequence[str]] = ()) -> Table:
        cells = [[_cell(row, name) for name in headings] for row in rows]
        return Table(list(headings.values()), cells, optional=optional)

    if len(ratios) > 1:
        return Either([[table(labels | tests | ratios)], [table(labels | tests), table(labels | ratios)]])
    return table(labels | tests | ratios, [ends])


def _cell(row: Coefficient, name: str) -> object:
    if name == "estimate" and is_blank(row.estimate):
        return "dropped"
    if name == "df" and row.df is not None:
        return None if is_blank(row.df) else f"{row.df:,.1f}"
    return getattr(row, name)


def reference_levels(design: Design) -> Iterator[str]:
    encodings = (encoding for term in design.terms for encoding in term.encodings)
    references = {
        encoding.variable: levels[0]
        for encoding in encodings
        if isinstance(encoding, Indicators) and encoding.levels
        if (levels := design.maker.categories[encoding.variable])[1:] == encoding.levels
    }
    if references:
        pairs = listed(f"{name} = {level}" for name, level in references.items())
        yield f"Reference {agreeing(len(references), 'level', 'levels')}: {pairs}."
