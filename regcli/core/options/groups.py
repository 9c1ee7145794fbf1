"""Every option, declared once, in the group of the code that uses it.

None stands for an option that was not given or, for a tuned one, for `auto`.
"""

from dataclasses import dataclass
from typing import Any, Literal

from regcli.core import limits
from regcli.core.options.declare import Panel
from regcli.core.options.values import (
    Lines,
    bounds,
    character,
    choice,
    conditions,
    encoding_name,
    integer,
    lines,
    lower_case,
    number,
    or_auto,
    pairs,
    same,
    several,
    starts,
    text,
    texts,
)

FITTING = ("fit", "cv", "poly-sweep", "select")
_WITH_TARGET = (*FITTING, "corr")
_WITH_FEATURES = (*_WITH_TARGET, "describe")
_FITTING_ONE_DEGREE = ("fit", "cv", "select")
_MEASURES = ("pearson", "spearman", "kendall", "covariance", "distance", "mi")

# A panel is a topic of the help, with the commands that take its options. Calling one declares an option by
# its default, its parser, the placeholder that the help shows for its value, and its help.
_columns = Panel("Columns", FITTING)
model = Panel("Model", FITTING)
_curves = Panel("Curves", ("fit", "cv"))
_local = Panel("Local and kernel models", _FITTING_ONE_DEGREE)
_descent = Panel("Iterative solvers", ("fit", "cv"))
_inference = Panel("Inference", ("fit",))
_validation = Panel("Validation", FITTING)
_search = Panel("Search", ("select",))
_predicting = Panel("Predictions", ("predict",))
_questions = Panel("Questions", ("explain",))
_reading = Panel("Reading files", (*_WITH_FEATURES, "predict", "score", "explain"))

_positive = number(above=0)
_share = number(above=0, below=1)
_degree = integer(1, limits.DEGREE)


@dataclass(frozen=True, eq=False, repr=False)
class ColumnOptions:
    """What each column is for."""

    target: str | None = _columns(None, text, "COL", "The column to explain.", _WITH_TARGET, short="-y")
    features: tuple[str, ...] = _columns(
        (), texts, "A,B", "The columns to use; by default every usable one.", _WITH_FEATURES, short="-x"
    )
    exclude: tuple[str, ...] = _columns((), texts, "A,B", "Columns to leave out.", _WITH_FEATURES)
    categorical: tuple[str, ...] = _columns(
        (), texts, "A,B", "Treat these numbers as labels.", _WITH_FEATURES
    )
    reference: tuple[str, ...] = _columns(
        (), pairs, "COL=LEVEL", "The level that the others are compared with. Repeatable."
    )
    classes: tuple[str, ...] = _columns(
        (), texts, "A,B,C", "The target's classes: the reference first, or in rising order."
    )
    missing: str | None = _columns.choice(
        None, "drop impute error", "In place of dropping up to half the rows for gaps", (*FITTING, "score")
    )
    log_target: bool = _columns.flag("Fit log(y); predictions come back in y's units.")
    formula: str | None = _columns(
        None, text, "TEXT", "Wilkinson notation: 'log(y) ~ a*b + C(c)'.", short="-f"
    )
    no_intercept: bool = _columns.flag("Fit no intercept.")
    weights: str | None = _columns(
        None, text, "COL", "Precision weights, or a proportion's trials. Also arithmetic: '1/sd^2'."
    )
    frequency: str | None = _columns(None, text, "COL", "How many times each row occurred. Also arithmetic.")
    exposure: str | None = _columns(
        None, text, "COL", "The time or size that each count is in proportion to."
    )
    by: str | None = _columns(None, text, "COL", "Take each value of this column apart.", ("fit", "describe"))


@dataclass(frozen=True, eq=False, repr=False)
class Parameters:
    """The methods' own options. The registry says which of them each method takes."""

    lambda_: float | None = model(
        None,
        or_auto(number(least=0)),
        "X|auto",
        "The penalty's strength.",
        reported=True,
        symbol="λ",
        tuned="smooths",
    )
    penalty: str | None = model.choice(
        None, "ridge lasso elastic-net firth", "Penalise a generalised model", reported=True
    )
    l1_ratio: float = model(
        0.5, number(least=0, most=1), "X", "The lasso's share of an elastic net.", reported=True, symbol="ρ"
    )
    degree: int | None = model(
        None,
        _degree,
        "D",
        "Add powers and cross terms up to D; in kernel-ridge, the kernel's.",
        _FITTING_ONE_DEGREE,
        reported=True,
    )
    quantile: float = model(0.5, _share, "Q", "The quantile to fit.", reported=True)
    no_standardize: bool = model.flag("Penalise, measure and step on the raw terms.")
    penalize_intercept: bool = model.flag("Penalise the intercept too.")
    curve: str | None = _curves(
        None,
        text,
        "TEXT",
        "Fit 'y ~ a*exp(-k*t) + c', or one of exponential, decay, power, michaelis-menten, logistic, "
        "dose-response, peak, sine.",
        reported=True,
    )
    start: tuple[tuple[str, float], ...] = _curves(
        (), starts, "a=1,k=0.5", "Start from these values, not a search."
    )
    bounds: tuple[tuple[str, tuple[float, float]], ...] = _curves(
        (), bounds, "k=0:,c=0:9", "Keep these within limits."
    )
    tau: float | None = _local(
        None,
        or_auto(_positive),
        "X|auto",
        "The width of the Gaussian weights.",
        reported=True,
        symbol="τ",
        tuned="smooths",
    )
    neighbors: int | None = _local(
        None, or_auto(integer(1)), "K|auto", "How many neighbours.", reported=True, tuned="smooths"
    )
    distance: str = _local.choice(
        "euclidean", "euclidean manhattan chebyshev", "How near is measured", reported=True
    )
    aggregate: str = _local.choice(
        "mean", "mean distance linear lwlr", "How neighbours combine", reported=True
    )
    landmarks: int | None = _local(
        None, integer(2), "N", "Keep only N random training rows, for speed.", reported=True
    )
    kernel: str = _local.choice("rbf", "rbf linear poly tanh", "The kernel", reported=True)
    gamma: float | None = _local(
        None, or_auto(_positive), "X|auto", "The kernel's scale.", reported=True, symbol="γ", tuned="sharpens"
    )
    coef0: float = _local(1.0, number(), "X", "The constant in the poly and tanh kernels.", reported=True)


@dataclass(frozen=True, eq=False, repr=False)
class SolverOptions:
    solver: str = model("auto", lower_case, "NAME", "How to fit it. In fit, a list compares solvers.")
    learning_rate: float | None = _descent(None, _positive, "X", "The step on the mean loss.")
    schedule: str | None = _descent.choice(None, "constant decay adaptive", "How the step changes")
    batch_size: int = _descent(32, integer(1), "N", "Rows in each step.")
    max_iter: int | None = _descent(None, integer(1), "N", "The most iterations, or epochs.")
    tol: float | None = _descent(
        None, number(least=0), "X", "Stop this near the optimal loss, relatively; 0 runs to --max-iter."
    )
    early_stop: int | None = _descent(
        None, integer(1), "N", "Hold out rows, and stop after N epochs without gain on them."
    )
    strata: str | None = _descent(None, text, "COL", "The column that stratifies ssag.")


@dataclass(frozen=True, eq=False, repr=False)
class InferenceOptions:
    se: str | None = _inference.choice(
        None, "classical quasi hc1 hc3 hac", "The standard errors ('robust' is hc1)"
    )
    cluster: str | None = _inference(None, text, "COL", "Cluster the errors by this column, or by two.")
    lags: int | None = _inference(None, integer(0, limits.LAGS), "N", "How far back --se hac looks.")
    diagnose: bool = _inference.flag("Check the assumptions, and list influential rows.")
    level: float = _inference(
        0.95, _share, "P", "The coverage of intervals.", ("fit", "predict", "explain", "test")
    )

    @property
    def is_robust(self) -> bool:
        return bool(self.cluster) or self.se not in (None, "classical", "quasi")


@dataclass(frozen=True, eq=False, repr=False)
class ValidationOptions:
    split: str | None = _validation.choice(None, "kfold holdout loo time", "How rows are held out")
    k: int = _validation(5, integer(2), "N", "The number of folds.", short="-k")
    test: Any = _validation(None, same, "FILE", "Measure the error on this file.", ("fit", "poly-sweep"))
    test_size: float | None = _validation(None, _share, "P", "The share of rows to hold out.")
    fold_column: str | None = _validation(None, text, "COL", "Take the folds from this column.")
    group: str | None = _validation(None, text, "COL", "Keep rows with the same value in one fold.")
    order_by: str | None = _validation(None, text, "COL", "The column that orders the rows in time.")
    metric: str | None = _validation.choice(None, "rmse mse mae r2 pinball log_loss accuracy auc", "Judge by")
    rule: str = _validation.choice("min", "min 1se", "Take the best, or the simplest within one error")
    seed: int = _validation(0, integer(0, 2**32), "N", "Fixes all that is random.", (*FITTING, "explain"))
    judged_quantile: float | None = None
    """The quantile at which any pinball loss is measured. Unlike `quantile`, every candidate keeps it."""

    @property
    def metric_needs_rows(self) -> bool:
        """Whether the metric needs the rows themselves. Squared errors can be had from summaries."""
        return self.metric == "mae" or bool(self.judged_quantile)


@dataclass(frozen=True, eq=False, repr=False)
class SearchOptions:
    """The options of poly-sweep, select and corr."""

    max_degree: int | None = _search(None, _degree, "D", "Try degrees 1 to D.", ("poly-sweep",))
    degrees: tuple[int, ...] = _search((), several(_degree), "A,B", "Try these degrees.", ("poly-sweep",))
    strategy: str = _search.choice("forward", "filter forward backward best-subset lasso", "The search")
    criterion: str = _search.choice("cv", "cv aic bic", "What decides how many to keep")
    top: int | None = _search(None, integer(1), "K", "Keep exactly K columns, or terms of a formula.")
    filter_by: str = _search.choice("pearson", "pearson mi", "The filter's score")
    threshold: float | None = _search(None, number(least=0), "X", "Keep what the filter scores at least X.")
    measure: str = model(
        "pearson",
        choice(_MEASURES),
        "NAME",
        f"{', '.join(_MEASURES)}.",
        ("corr",),
        short="-m",
        name="method",
        choices=_MEASURES,
    )


@dataclass(frozen=True, eq=False, repr=False)
class PredictionOptions:
    at: tuple[str, ...] = _predicting(
        (), texts, "a=1,b=2", "Predict without a file; a=0:10:2 is a range. Repeatable."
    )
    interval: Literal["prediction", "confidence"] | None = _predicting.choice(
        None, "prediction confidence", "Add lower and upper"
    )
    residuals: bool = _predicting.flag("Add the target less the prediction.")
    cutoff: float | None = _predicting(
        None,
        number(least=0, most=1),
        "P",
        "Predict the event from this probability up.",
        ("predict", "score"),
        name="threshold",
    )
    solve_for: str | None = _predicting(
        None, text, "COL", "Find the value of this column that gives the target."
    )
    keep: tuple[str, ...] = _predicting((), texts, "A,B", "Echo only these columns.")
    bare: bool = _predicting.flag("Echo no columns.")


@dataclass(frozen=True, eq=False, repr=False)
class QuestionOptions:
    """The options of the commands that start from a saved model."""

    like: Any = model(None, same, "MODEL", "Take this model's options, but for those typed here.", ("fit",))
    pairwise: str | None = _questions(None, text, "COL", "Compare each pair of this column's levels.")
    ratios: bool = _questions.flag("Give odds or rate ratios in place of coefficients.", ("show",))
    effects: Any = _questions(None, same, "FILE", "Add the average effects on these rows.", ("show",))


@dataclass(frozen=True, eq=False, repr=False)
class ReadingOptions:
    where: tuple[str, ...] = _reading(
        (), conditions, "CONDITION", """Keep the rows where it holds: 'x > 0 and g != "a"'. Repeatable."""
    )
    sep: str | None = _reading(None, character, "CHAR", "The separator; also 'tab' or 'space'.")
    decimal: str | None = _reading(None, choice([".", ","]), ".|,", "The decimal mark.")
    encoding: str = _reading("utf-8", encoding_name, "NAME", "The text encoding, such as cp1252.")
    skip_rows: int | None = _reading(None, integer(0), "N", "The number of lines above the header.")
    ignore_lines: Lines | None = _reading(
        None,
        lines,
        "2-3,40-",
        "Lines of each file that are not part of the table; 'none' keeps doubtful rows.",
    )
    no_header: bool = _reading.flag("The first row is data; columns are V1, V2, ...")
    na: tuple[str, ...] | None = _reading(None, texts, "A,B", "Missing marks, in place of the usual ones.")
    date_format: str | None = _reading(None, text, "FORMAT", "How dates are spelt, such as %d/%m/%Y.")
    sheet: str | None = _reading(None, text, "NAME", "The sheet of a workbook.")
    scheduler: str | None = _reading(
        None, text, "ADDRESS", "Read the files on this Dask cluster.", _WITH_TARGET
    )
