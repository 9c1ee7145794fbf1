"""The labels, phrases and small tables that several reports share."""

import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from regcli.core.options.registry import METHODS, Trait
from regcli.core.options.spec import OPTIONS, public_name
from regcli.core.report import Either, PValue, Ranked, Share, Table, is_blank
from regcli.core.text import counted, listed
from regcli.design.design import Design
from regcli.fitted.export.equation import RELATIVE_ERROR, as_text, spelt_curve
from regcli.fitted.predictor import Predictor
from regcli.fitted.result import FitResult
from regcli.models.figures import ErrorKind, JointTest, Metrics, Params

if TYPE_CHECKING:
    from regcli.analysis.results.questions import Estimated

_RELATED: list[dict[str, str]] = [
    {
        "r2": Share("R²"),
        "adj_r2": Share("adjusted R²"),
        "within_r2": Share("within R²"),
        "correlation": "correlation",
    },
    {"rmse": "RMSE", "mae": "MAE", "pinball": "pinball loss"},
    {"accuracy": Share("accuracy"), "log_loss": "log loss", "auc": Share("AUC")},
    {"precision": Share("precision"), "recall": Share("recall"), "f1": Share("F1")},
    {
        "sigma": "residual SD",
        "deviance": Ranked("deviance"),
        "df_residual": "df",
        "dispersion": "dispersion",
        "theta": "θ",
    },
    {"null_deviance": Ranked("null deviance"), "df_null": "df"},
    {"f_statistic": "F", "f_df": "df", "f_p_value": PValue("p")},
    {"log_likelihood": Ranked("log likelihood"), "aic": Ranked("AIC"), "bic": Ranked("BIC")},
]
"""These are the metrics' labels, in groups that share a line."""
_LABELS = {name: label for group in _RELATED for name, label in group.items()}
_SYMBOLS = {
    **{public_name(name): option.symbol for name, option in OPTIONS.items() if option.symbol},
    "tau_original_units": "τ in the feature's units",
    "learning_rate": "learning rate",
}
_MOST_TERMS_IN_A_LINE = 4
_CURVE_DIGITS = 6
_CAPTION_DIGITS = 4


def labelled(metrics: Mapping[str, object]) -> list[dict[str, object]]:
    """Label the known metrics, in groups of related ones."""
    known = {name for name, value in metrics.items() if not is_blank(value)}
    if "sigma" in known:  # the deviance is then just the SSE
        known.discard("deviance")
    groups = ({label: metrics[name] for name, label in group.items() if name in known} for group in _RELATED)
    # Degrees of freedom say nothing without the figure that they belong to.
    return [group for group in groups if any(label != "df" for label in group)]


def metric_label(name: str) -> str:
    return _LABELS.get(name, name)


def is_uncentred(design: Design, method: str) -> bool:
    """Tell whether a fit's R² compares it with 0, and not with the mean."""
    return not design.intercept and METHODS[method].has(Trait.LEAST_SQUARES)


def training_label(name: str, design: Design, method: str) -> str:
    """Label a training metric with its scale.

    It may stand alone, or beside a test's metric, which is in the target's own units.
    """
    text = _LABELS[name]
    heading_type = type(text)
    if name == "r2" and is_uncentred(design, method):
        text = f"uncentred {text}"
    if design.log_target:
        text = f"{text} of log"
    return heading_type(text)


def headline_figures(
    trained: Metrics, tested: Metrics | None, design: Design, method: str
) -> dict[str, float]:
    """Return the few metrics by which a table compares whole fits, by their labels."""
    names = ("rmse", "accuracy", "log_loss") if is_blank(trained.get("pinball")) else ("pinball",)
    figures = {training_label(name, design, method): trained.get(name, math.nan) for name in ("r2", *names)}
    if tested:
        figures |= {f"test {_LABELS[name]}": tested.get(name, math.nan) for name in names}
    return {label: value for label, value in figures.items() if not is_blank(value)}


def short(value: float) -> str:
    """Write a figure briefly enough for a sentence."""
    return f"{value:.0f}" if 1e3 <= abs(value) < 1e9 else f"{value:.4g}"


def df_text(degrees_of_freedom: float) -> str:
    """Write degrees of freedom, with one decimal unless they are whole."""
    return f"{round(degrees_of_freedom, 1):,.10g}"


def symbol_of(name: str) -> str:
    return _SYMBOLS.get(name, name)


def describe_params(params: Params, whole: bool = False) -> str:
    """List a fit's settings. Unless `whole`, a degree of 1 goes without saying."""
    phrases = []
    for name, value in params.items():
        goes_without_saying = not whole and name == "degree" and value == 1
        is_formula = "~" in str(value)
        if goes_without_saying or is_formula:
            continue
        if isinstance(value, float | int):
            phrases.append(f"{symbol_of(name)} = {value:.6g}")
        else:
            phrases.append(f"{value} {name}")
    return ", ".join(phrases)


def dates_in(design: Design) -> list[str]:
    """Name the columns of dates that a model reads."""
    return [name for name in design.needed_columns if design.columns[name].kind == "date"]


def short_equation(predictor: Predictor, digits: int | None = None) -> str | None:
    """Write the model's equation, if it has one that a line can hold."""
    design = predictor.design
    if design.has_splines or design.effects:
        return None
    equations = predictor.solution.equations(design)
    if equations is None or len(equations.left_sides) > 1:
        return None
    if equations.curve:
        return f"{design.fitted_target} = {spelt_curve(equations.curve, digits or _CURVE_DIGITS)}"
    if len(design.products) > _MOST_TERMS_IN_A_LINE and equations.values[1:].any():
        return None
    error = 10.0**-digits if digits else RELATIVE_ERROR
    return as_text(design, equations, error)[0]


def fit_caption(predictor: Predictor, result: FitResult) -> str:
    """Write the lines that go above an image of a fit: any short equation, and then how well it fits."""
    lines = []
    if equation := short_equation(predictor, _CAPTION_DIGITS):
        lines.append(equation)
        # Without its unit, a slope on a column called month would read as monthly.
        if dates := dates_in(predictor.design):
            lines.append(f"with {listed(dates)} in days since 1970-01-01")
    r2 = result.metrics["r2"]
    rows = f"n = {result.n:,}"
    if quantile := result.params.get("quantile"):  # it does not aim at a high R²
        lines.append(f"The {quantile:g} quantile, {rows}")
    elif is_blank(r2):
        lines.append(rows)
    else:
        lines.append(f"{training_label('r2', predictor.design, result.method)} = {r2:.4g}, {rows}")
    return "\n".join(lines)


def describe_errors(errors: ErrorKind) -> str:
    """Say which kind of standard errors a fit has."""
    kind = errors.standard_errors
    if errors.clusters:
        how = "clustered" if kind == "cluster" else kind
        if errors.cluster_counts:
            first, second = errors.cluster_counts
            return f"{how} two ways, over {first:,} and {second:,} values of {errors.cluster}"
        return f"{how} over {errors.clusters:,} values of {errors.cluster}"
    if errors.lags is not None:
        return f"hac, with {counted(errors.lags, 'lag')} in the order of {errors.order or 'the rows'}"
    if kind and kind.startswith("quasi"):
        return f"{kind.replace('poisson', 'Poisson')}, scaled by the root of the dispersion"
    return str(kind)


def describe_test(test: JointTest) -> str:
    if is_blank(test.statistic):
        return "No test is possible."
    df = f"{test.df:,}"
    if test.df_residual is not None:
        df += f" and {df_text(test.df_residual)}"
    p_value = "< 1e-16" if test.p_value < 1e-16 else f"= {test.p_value:.3g}"
    return f"{test.test} = {test.statistic:.5g} on {df} df, p {p_value}"


def interval_headings(level: float) -> tuple[str, str]:
    """Head the ends of an interval by their percentiles, such as 2.5% and 97.5%."""
    tail = (1 - level) / 2
    return f"{100 * tail:.4g}%", f"{100 * (1 - tail):.4g}%"


def estimates_table(
    headings: Sequence[str],
    labels: Sequence[Sequence[object]],
    figures: Sequence[Estimated],
    level: float,
    statistic: str = "",
    title: str = "",
) -> Table:
    """Tabulate estimates, with their errors, tests and intervals if they have any.

    Each row starts with its `labels`, under `headings`. `statistic` is t or z, if that column is wanted.
    """
    low, high = interval_headings(level)
    heading_of = {"estimate": "estimate"}
    if not all(is_blank(estimated.std_error) for estimated in figures):
        heading_of["std_error"] = "std error"
        if statistic:
            heading_of["statistic"] = statistic
        heading_of |= {"p_value": PValue("p"), "conf_low": low, "conf_high": high}
    rows = [
        [*row_labels, *(getattr(estimated, field) for field in heading_of)]
        for row_labels, estimated in zip(labels, figures, strict=True)
    ]
    return Table([*headings, *heading_of.values()], rows, title, optional=[(low, high)])


def confusion_table(classes: Sequence[str], counts: Sequence[Sequence[float]], weighted: bool) -> Either:
    """Tabulate `counts`, which is (actual, predicted). A narrow terminal gets only each class's totals."""
    matrix_rows = []
    total_rows = []
    for number, (label, row) in enumerate(zip(classes, counts, strict=True)):
        predicted = sum(other[number] for other in counts)
        matrix_rows.append([label, *row])
        total_rows.append([label, sum(row), row[number], predicted])
    unit = "Weight" if weighted else "Rows"
    matrix = Table(["", *classes], matrix_rows, f"{unit} by actual class (down) and predicted class (across)")
    totals = Table(["class", "actual", "correct", "predicted"], total_rows, f"{unit} by class")
    return Either([[matrix], [totals]])
