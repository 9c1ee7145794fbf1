"""What was asked for. Each option is declared once, here; help, the docs and the API derive from it."""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from typing import Any

from regcli.core import limits
from regcli.options.values import (
    Lines,
    Parser,
    character,
    choice,
    encoding_name,
    flag,
    integer,
    lines,
    lower_case,
    number,
    or_auto,
    same,
    several,
    text,
    texts,
)

FITTING = ("fit", "cv", "poly-sweep", "select")
ANALYSING = (*FITTING, "corr")
READING = (*ANALYSING, "describe", "predict", "score")
_CHOOSING = (*ANALYSING, "describe")
FOLD_OPTIONS = ("split", "k", "fold_column", "group", "order_by")
VALIDATION_OPTIONS = (*FOLD_OPTIONS, "test_size", "metric", "rule")
MEASURES = ("pearson", "spearman", "kendall", "covariance", "distance", "mi")


@dataclass(frozen=True)
class Option:
    help: str
    parse: Parser
    metavar: str
    panel: str
    commands: tuple[str, ...]
    short: str = ""
    name: str = ""
    """The name that users type, where it is not the field's."""
    choices: Sequence[str] = ()


class _Panel:
    def __init__(self, title: str, commands: tuple[str, ...]) -> None:
        self.title, self.commands = title, commands

    def __call__(
        self, default: object, parse: Parser, metavar: str, help: str, only: tuple[str, ...] = (), **more: Any
    ) -> Any:
        option = Option(help, parse, metavar, self.title, only or self.commands, **more)
        return field(default=default, metadata={"option": option})

    def flag(self, help: str, only: tuple[str, ...] = ()) -> Any:
        return self(False, flag, "", help, only)

    def choice(self, default: str | None, choices: str, help: str, only: tuple[str, ...] = ()) -> Any:
        names = choices.split()
        return self(default, choice(names), "NAME", f"{help}: {', '.join(names)}.", only, choices=names)


columns = _Panel("Columns", FITTING)
model = _Panel("Model", FITTING)
local = _Panel("Local and kernel models", ("fit", "cv", "select"))
descent = _Panel("Iterative solvers", ("fit", "cv"))
inference = _Panel("Inference", ("fit",))
validation = _Panel("Validation", FITTING)
search = _Panel("Search", ("select",))
predicting = _Panel("Predictions", ("predict",))
reading = _Panel("Reading files", READING)

_positive = number(above=0)
_share = number(above=0, below=1)
_degree = integer(1, limits.DEGREE)
_not_sweep = ("fit", "cv", "select")


@dataclass(frozen=True, eq=False, repr=False)
class Spec:
    """None stands for an option that was not given or, for a tunable one, for `auto`."""

    command: str = "fit"
    given: frozenset[str] = frozenset()
    judged_quantile: float | None = None
    """Where the pinball loss is measured, if it is. Every candidate keeps it, unlike `quantile`."""

    target: str | None = columns(None, text, "COL", "The column to explain.", ANALYSING, short="-y")
    features: tuple[str, ...] = columns(
        (), texts, "A,B", "The columns to use; by default every usable one.", _CHOOSING, short="-x"
    )
    exclude: tuple[str, ...] = columns((), texts, "A,B", "Columns to leave out.", _CHOOSING)
    categorical: tuple[str, ...] = columns((), texts, "A,B", "Treat these numbers as labels.", _CHOOSING)
    missing: str | None = columns.choice(
        None, "drop impute error", "In place of dropping up to half the rows for gaps", (*FITTING, "score")
    )
    degree: int | None = columns(
        None, _degree, "D", "Add powers and cross terms up to D; in kernel-ridge, the kernel's.", _not_sweep
    )
    log_target: bool = columns.flag("Fit log(y); predictions come back in y's units.")
    formula: str | None = columns(None, text, "TEXT", "Wilkinson notation: 'log(y) ~ a*b + C(c)'.")
    weights: str | None = columns(None, text, "COL", "Precision weights.")
    frequency: str | None = columns(None, text, "COL", "How many times each row occurred.")
    by: str | None = columns(None, text, "COL", "Take each value of this column apart.", ("fit", "describe"))

    method: str | None = model(None, lower_case, "NAME", "What to fit; see 'regcli methods'.", short="-m")
    measure: str = model(
        "pearson",
        choice(MEASURES),
        "NAME",
        f"{', '.join(MEASURES)}.",
        ("corr",),
        short="-m",
        name="method",
        choices=MEASURES,
    )
    solver: str = model("auto", lower_case, "NAME", "How to fit it. In fit, a list compares solvers.")
    lambda_: float | None = model(None, or_auto(number(least=0)), "X|auto", "The penalty's strength.")
    penalty: str | None = model.choice(None, "ridge lasso elastic-net firth", "Penalise a generalised model")
    l1_ratio: float = model(0.5, number(least=0, most=1), "X", "The lasso's share of an elastic net.")
    quantile: float = model(0.5, _share, "Q", "The quantile to fit.")
    no_standardize: bool = model.flag("Penalise, measure and step on the raw terms.")
    no_intercept: bool = model.flag("Fit no intercept.")
    penalize_intercept: bool = model.flag("Penalise the intercept too.")

    tau: float | None = local(None, or_auto(_positive), "X|auto", "The width of the Gaussian weights.")
    neighbors: int | None = local(None, or_auto(integer(1)), "K|auto", "How many neighbours.")
    distance: str = local.choice("euclidean", "euclidean manhattan chebyshev", "How near is measured")
    aggregate: str = local.choice("mean", "mean distance linear lwlr", "How neighbours combine")
    kernel: str = local.choice("rbf", "rbf linear poly tanh", "The kernel")
    gamma: float | None = local(None, or_auto(_positive), "X|auto", "The kernel's scale.")
    coef0: float = local(1.0, number(), "X", "The constant in the poly and tanh kernels.")

    learning_rate: float | None = descent(None, _positive, "X", "The step on the mean loss.")
    schedule: str | None = descent.choice(None, "constant decay adaptive", "How the step changes")
    batch_size: int = descent(32, integer(1), "N", "Rows in each step.")
    max_iter: int | None = descent(None, integer(1), "N", "The most iterations, or epochs.")
    tol: float | None = descent(
        None, number(least=0), "X", "Stop this near the optimal loss, relatively; 0 runs to --max-iter."
    )
    early_stop: int | None = descent(
        None, integer(1), "N", "Hold out rows, and stop after N epochs without gain on them."
    )
    strata: str | None = descent(None, text, "COL", "The column that stratifies ssag.")

    se: str | None = inference.choice(None, "classical hc1 hc3 hac", "The standard errors")
    cluster: str | None = inference(None, text, "COL", "Cluster the standard errors by this column.")
    lags: int | None = inference(None, integer(0, limits.LAGS), "N", "How far back --se hac looks.")
    diagnose: bool = inference.flag("Check the assumptions, and list influential rows.")
    level: float = inference(0.95, _share, "P", "The coverage of intervals.", ("fit", "predict"))

    split: str | None = validation.choice(None, "kfold holdout loo time", "How rows are held out")
    k: int = validation(5, integer(2), "N", "The number of folds.", short="-k")
    test: Any = validation(None, same, "FILE", "Measure the error on this file.", ("fit", "poly-sweep"))
    test_size: float | None = validation(None, _share, "P", "The share of rows to hold out.")
    fold_column: str | None = validation(None, text, "COL", "Take the folds from this column.")
    group: str | None = validation(None, text, "COL", "Keep rows with the same value in one fold.")
    order_by: str | None = validation(None, text, "COL", "The column that orders the rows in time.")
    metric: str | None = validation.choice(None, "rmse mse mae r2 pinball log_loss accuracy auc", "Judge by")
    rule: str = validation.choice("min", "min 1se", "Take the best, or the simplest within one error")
    seed: int = validation(0, integer(0, 2**32), "N", "Fixes splits and stochastic solvers.")

    max_degree: int | None = search(None, _degree, "D", "Try degrees 1 to D.", ("poly-sweep",))
    degrees: tuple[int, ...] = search((), several(_degree), "A,B", "Try these degrees.", ("poly-sweep",))
    strategy: str = search.choice("forward", "filter forward backward best-subset lasso", "The search")
    criterion: str = search.choice("cv", "cv aic bic", "What decides how many to keep")
    top: int | None = search(None, integer(1), "K", "Keep exactly K columns.")
    filter_by: str = search.choice("pearson", "pearson mi", "The filter's score")
    threshold: float | None = search(None, number(least=0), "X", "Keep what the filter scores at least X.")

    at: tuple[str, ...] = predicting((), texts, "a=1,b=2", "Predict one row, without a file. Repeatable.")
    interval: str | None = predicting.choice(None, "prediction confidence", "Add lower and upper")
    keep: tuple[str, ...] = predicting((), texts, "A,B", "Echo only these columns.")
    bare: bool = predicting.flag("Echo no columns.")

    where: str | None = reading(
        None, text, "CONDITION", """Keep the rows where it holds: 'x > 0 and g != "a"'."""
    )
    sep: str | None = reading(None, character, "CHAR", "The separator; also 'tab' or 'space'.")
    decimal: str | None = reading(None, choice([".", ","]), ".|,", "The decimal mark.")
    encoding: str = reading("utf-8", encoding_name, "NAME", "The text encoding, such as cp1252.")
    skip_rows: int | None = reading(None, integer(0), "N", "The number of lines above the header.")
    ignore_lines: Lines | None = reading(
        None,
        lines,
        "2-3,40-",
        "Lines of each file that are not part of the table; 'none' keeps doubtful rows.",
    )
    no_header: bool = reading.flag("The first row is data; columns are V1, V2, ...")
    na: tuple[str, ...] | None = reading(None, texts, "A,B", "Missing marks, in place of the usual ones.")
    date_format: str | None = reading(None, text, "FORMAT", "How dates are spelt, such as %d/%m/%Y.")
    sheet: str | None = reading(None, text, "NAME", "The sheet of a workbook.")
    scheduler: str | None = reading(None, text, "ADDRESS", "Read the files on this Dask cluster.", ANALYSING)


OPTIONS: dict[str, Option] = {item.name: item.metadata["option"] for item in fields(Spec) if item.metadata}
DEFAULTS = Spec()


def flag_of(name: str) -> str:
    return "--" + name.rstrip("_").replace("_", "-")


def options_of(command: str) -> dict[str, str]:
    """The names that a command takes, each with its field."""
    return {option.name or name: name for name, option in OPTIONS.items() if command in option.commands}
