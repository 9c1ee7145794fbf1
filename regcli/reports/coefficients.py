"""A fit's tables of coefficients and of smooths, and the sentences on how to read them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from regcli.core.report import Either, Estimate, Figures, PValue, Ratio, Section, Table, Text, is_blank
from regcli.core.text import agreeing, counted, listed
from regcli.design.design import Design
from regcli.design.terms import INTERCEPT, Factor, Indicators, product_name
from regcli.fitted.predictor import Predictor
from regcli.fitted.result import FitResult
from regcli.models.figures import Coefficient, Smooth
from regcli.reports.words import interval_headings

NEGLIGIBLE_EDF = 0.05
"""A smooth with no more effective degrees of freedom than this has been shrunk to nothing."""
_MOST_ROWS_WITH_ZEROS = 20
"""A penalised fit with more coefficients than this lists only those that are not 0."""
_MOST_ROWS = 100
_LEADING_ROWS = 30
"""A table that would be too long shows this many."""


def is_exact(result: FitResult, design: Design) -> bool:
    """Tell whether the residuals are only rounding."""
    return design.is_rounding(result.metrics["rmse"])


def label_of(row: Coefficient) -> str:
    """Name a coefficient by its term, after its class if it has one."""
    return f"{row.class_}:{row.term}" if row.class_ else row.term


def common_spellings(designs: Sequence[Design]) -> list[dict[str, str]]:
    """Map each design's terms to their first spelling in any of them, since a:b and b:a are one term."""
    first_spellings: dict[frozenset[Factor], str] = {}
    by_design = []
    for design in designs:
        spellings = {}
        for factors in design.products:
            name = product_name(factors)
            spellings[name] = first_spellings.setdefault(frozenset(factors), name)
        by_design.append(spellings)
    return by_design


def common_label(row: Coefficient, spellings: Mapping[str, str]) -> str:
    """Name a coefficient with its design's part of `common_spellings`."""
    return label_of(replace(row, term=spellings.get(row.term, row.term)))


def leading(rows: Sequence[Coefficient], design: Design, count: int) -> list[Coefficient]:
    """Return the slopes with the largest statistics.

    Those with no statistic follow, by how far each moves the fit across its term's range.
    """
    spans = dict(zip(design.names, design.spans(), strict=True))

    def prominence(row: Coefficient) -> tuple[bool, float]:
        is_tested = not is_blank(row.statistic)
        size = row.statistic if is_tested else row.estimate * spans.get(row.term, 0)
        return is_tested, 0 if is_blank(size) else abs(size)

    slopes = [row for row in rows if row.term != INTERCEPT]
    return sorted(slopes, key=prominence, reverse=True)[:count]


def coefficient_sections(result: FitResult, predictor: Predictor) -> Iterator[Section]:
    """Yield the table of coefficients, and remarks on what it leaves out."""
    design = predictor.design
    rows = result.coefficients
    if is_exact(result, design):
        rows = _without_rounding(rows, design)
    if "lambda" in result.params and len(rows) > _MOST_ROWS_WITH_ZEROS:
        rows = [row for row in rows if row.estimate != 0]
    zeros = len(result.coefficients) - len(rows)

    remarks = []
    is_cut_short = len(rows) > _MOST_ROWS
    if is_cut_short:
        order = "p" if result.errors.standard_errors else "size of effect"
        remarks.append(
            f"These are the {_LEADING_ROWS} leading of {len(rows):,}, by {order}. --format csv has all."
        )
        rows = leading(rows, design, _LEADING_ROWS)
    if zeros:
        opening = "Another" if is_cut_short else "The other"
        remarks.append(f"{opening} {counted(zeros, 'coefficient')} {agreeing(zeros, 'is', 'are')} 0.")
    remarks += reference_levels(design)

    yield _coefficient_table(rows, predictor, result.level)
    if remarks:
        yield Text(" ".join(remarks))


def _without_rounding(rows: Sequence[Coefficient], design: Design) -> list[Coefficient]:
    """Drop an exact fit's tests, and set to 0 each coefficient that moves it by no more than rounding."""
    spans = dict(zip(design.names, design.spans(), strict=True))
    cleaned = []
    for row in rows:
        untested = row.without_inference()
        if row.term in spans and design.is_rounding(abs(row.estimate) * spans[row.term]):
            untested = replace(untested, estimate=0.0)
        cleaned.append(untested)
    return cleaned


def _coefficient_table(rows: Sequence[Coefficient], predictor: Predictor, level: float) -> Table | Either:
    """Tabulate coefficients. In a narrow terminal the intervals give way, or ratios get a second table."""
    low, high = interval_headings(level)
    ratio = predictor.solution.ratio

    def table(heading_of: dict[str, str], optional: Sequence[Sequence[str]] = ()) -> Table:
        cells = [[_cell(row, field) for field in heading_of] for row in rows]
        return Table(list(heading_of.values()), cells, optional=optional)

    # Each of these maps some fields of a coefficient to their headings.
    has_classes = bool(rows) and rows[0].class_ is not None
    labels = {"class_": "class", "term": "term"} if has_classes else {"term": "term"}
    figures: dict[str, str] = {"estimate": Estimate("estimate")}
    ratios: dict[str, str] = {"ratio": Ratio(ratio)} if ratio else {}
    if all(is_blank(row.std_error) for row in rows):
        return table(labels | figures | ratios)

    figures["std_error"] = "std error"
    figures["statistic"] = "z" if is_blank(predictor.solution.test_df) else "t"
    if rows[0].df is not None:
        figures["df"] = Figures("df")
    figures["p_value"] = PValue("p")
    if not ratio:
        return table(labels | figures | {"conf_low": low, "conf_high": high}, optional=[(low, high)])

    ratios |= {"ratio_low": Ratio(low), "ratio_high": Ratio(high)}
    together = [table(labels | figures | ratios)]
    apart = [table(labels | figures), table(labels | ratios)]
    return Either([together, apart])


def _cell(row: Coefficient, field: str) -> object:
    if field == "estimate" and is_blank(row.estimate):
        return "dropped"
    if field == "df":
        return None if is_blank(row.df) else f"{row.df:,.1f}"
    return getattr(row, field)


def reference_levels(design: Design) -> Iterator[str]:
    """Yield a sentence that names each category's level with no coefficient, if there are any."""
    references = {}
    for term in design.terms:
        for encoding in term.encodings:
            if isinstance(encoding, Indicators) and encoding.levels:
                levels = design.maker.categories[encoding.variable]
                if encoding.levels == levels[1:]:
                    references[encoding.variable] = levels[0]
    if references:
        pairs = listed(f"{name} = {level}" for name, level in references.items())
        yield f"Reference {agreeing(len(references), 'level', 'levels')}: {pairs}."


def smooth_sections(smooths: Sequence[Smooth], statistic: str) -> Iterator[Section]:
    """Yield the table of smooths, and name those shrunk to nothing. `statistic` heads their tests."""
    shown = [smooth for smooth in smooths if smooth.edf > NEGLIGIBLE_EDF]
    shrunk = [smooth.term for smooth in smooths if smooth.edf <= NEGLIGIBLE_EDF]
    if shown and is_blank(shown[0].statistic):
        yield Table(["smooth", "effective df"], [[smooth.term, smooth.edf] for smooth in shown])
    elif shown:
        rows = [[smooth.term, smooth.edf, smooth.statistic, smooth.p_value] for smooth in shown]
        yield Table(["smooth", "effective df", statistic, PValue("p")], rows)
    if shrunk:
        yield Text(f"Shrunk to nothing: {listed(shrunk)}.")
