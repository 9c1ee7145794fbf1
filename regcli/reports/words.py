"""How metrics, options and classes are shown, in any report."""

import math
from collections.abc import Mapping, Sequence

from regcli.analysis.results.questions import Estimated
from regcli.core.options.registry import METHODS, Trait
from regcli.core.options.spec import OPTIONS, public_name
from regcli.core.report import Either, PValue, Ranked, Share, Table, is_blank
from regcli.core.text import counted
from regcli.design.design import Design
from regcli.fitted.export.equation import RELATIVE_ERROR, as_text, spelt_curve
from regcli.fitted.predictor import Predictor
from regcli.fitted.result import FitResult
from regcli.models.figures import ErrorKind, JointTest, Metrics, Params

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
_LABELS = {name: label for group in _RELATED for name, label in group.items()}
_SYMBOLS = {public_name(name): option.symbol for name, option in OPTIONS.items() if option.symbol}
_SYMBOLS |= {"tau_original_units": "τ in the feature's units", "learning_rate": "learning rate"}
_SHORT_EQUATION, _SHOWN_DIGITS, _CAPTION_DIGITS = 4, 6, 4


def labelled(metrics: Mapping[str, object]) -> list[dict[str, object]]:
    """Those that are known, in groups of related ones."""
    known = {name for name, value in metrics.items() if not is_blank(value)}
    if "sigma" in known:  # the deviance is then just the SSE
        known.discard("deviance")
    groups = ({label: metrics[name] for name, label in group.items() if name in known} for group in _RELATED)
    return [group for group in groups if group.keys() - {"df"}]


def is_uncentred(design: Design, method: str) -> bool:
    """Whether its R² compares it with 0, and not with the mean."""
    return not design.intercept and METHODS[method].has(Trait.LEAST_SQUARES)


def training_label(name: str, design: Design, method: str) -> str:
    """For a figure that stands alone, or beside a test's, which is in the target's own units."""
    label = _LABELS[name]
    text = f"uncentred {label}" if name == "r2" and is_uncentred(design, method) else label
    return type(label)(f"{text} of log" if design.log_target else text)


def headline_figures(
    trained: Metrics, tested: Metrics | None, design: Design, method: str
) -> dict[str, float]:
    """The few by which a table compares whole fits."""
    names = ("rmse", "accuracy", "log_loss") if is_blank(trained.get("pinball")) else ("pinball",)
    figures = {training_label(name, design, method): trained.get(name, math.nan) for name in ("r2", *names)}
    figures |= {f"test {_LABELS[name]}": (tested or {}).get(name, math.nan) for name in names}
    return {label: value for label, value in figures.items() if not is_blank(value)}


def metric_label(name: str) -> str:
    return _LABELS.get(name, name)


def short(value: float) -> str:
    """A figure within a sentence."""
    return f"{value:.0f}" if 1e3 <= abs(value) < 1e9 else f"{value:.4g}"


def symbol_of(name: str) -> str:
    return _SYMBOLS.get(name, name)


def describe_params(params: Params, whole: bool = False) -> str:
    """Unless `whole`, a degree of 1 goes without saying."""
    return ", ".join(
        f"{symbol_of(name)} = {value:.6g}" if isinstance(value, float | int) else f"{value} {name}"
        for name, value in params.items()
        if (whole or (name, value) != ("degree", 1)) and "~" not in str(value)
    )


def short_equation(predictor: Predictor, digits: int | None = None) -> str | None:
    """If the model has one that a line can hold."""
    design = predictor.design
    equations = None if design.has_splines or design.effects else predictor.solution.equations(design)
    if equations is None or len(equations.left_sides) > 1:
        return None
    if equations.curve:
        return f"{design.fitted_target} = {spelt_curve(equations.curve, digits or _SHOWN_DIGITS)}"
    is_short = len(design.products) <= _SHORT_EQUATION or not equations.values[1:].any()
    return as_text(design, equations, 10.0**-digits if digits else RELATIVE_ERROR)[0] if is_short else None


def caption_of(predictor: Predictor, result: FitResult) -> str:
    """For a figure."""
    r2, rows = result.metrics["r2"], f"n = {result.n:,}"
    if quantile := result.params.get("quantile"):  # it does not aim at a high R²
        figures = f"The {quantile:g} quantile, {rows}"
    else:
        label = training_label("r2", predictor.design, result.method)
        figures = rows if is_blank(r2) else f"{label} = {r2:.4g}, {rows}"
    return "\n".join(filter(None, [short_equation(predictor, _CAPTION_DIGITS), figures]))


def describe_errors(errors: ErrorKind) -> str:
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
    freedom = (
        f"{test.df:,}" if test.df_residual is None else f"{test.df:,} and {round(test.df_residual, 1):,.10g}"
    )
    p_value = "< 1e-16" if test.p_value < 1e-16 else f"= {test.p_value:.3g}"
    return f"{test.test} = {test.statistic:.5g} on {freedom} df, p {p_value}"


def interval_headings(level: float) -> tuple[str, str]:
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
    """`statistic` is t or z, if that column is wanted."""
    columns, ends = {"estimate": "estimate"}, interval_headings(level)
    if not all(is_blank(row.std_error) for row in figures):
        columns |= {"std_error": "std error"} | ({"statistic": statistic} if statistic else {})
        columns |= {"p_value": PValue("p"), "conf_low": ends[0], "conf_high": ends[1]}
    rows = [
        [*own, *(getattr(row, name) for name in columns)] for own, row in zip(labels, figures, strict=True)
    ]
    return Table([*headings, *columns.values()], rows, title, optional=[ends])


def confusion_table(classes: Sequence[str], counts: Sequence[Sequence[float]], weighted: bool) -> Either:
    unit = "Weight" if weighted else "Rows"
    title = f"{unit} by actual class (down) and predicted class (across)"
    wide = Table(["", *classes], [[label, *row] for label, row in zip(classes, counts, strict=True)], title)
    rows = [
        [label, sum(row), row[i], sum(other[i] for other in counts)]
        for i, (label, row) in enumerate(zip(classes, counts, strict=True))
    ]
    return Either([[wide], [Table(["class", "actual", "correct", "predicted"], rows, f"{unit} by class")]])
