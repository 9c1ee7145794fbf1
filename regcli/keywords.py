"""The Python API's keywords, for editors. docs/generate.py writes this file."""

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Literal, TypedDict

from regcli.tables.table import Data, Path

if TYPE_CHECKING:
    from regcli import Model

type Names = str | Iterable[str]
type Auto = Literal["auto"]


class ReadingKeywords(TypedDict, total=False):
    where: Names
    sep: str
    decimal: str
    encoding: str
    skip_rows: int
    ignore_lines: str | Iterable[int | str]
    no_header: bool
    na: Names
    date_format: str
    sheet: str


class ScoreKeywords(ReadingKeywords, total=False):
    missing: Literal["drop", "impute", "error"]
    threshold: float


class ExplainKeywords(ReadingKeywords, total=False):
    level: float
    seed: int
    pairwise: str


class DescribeKeywords(ReadingKeywords, total=False):
    features: Names
    exclude: Names
    categorical: Names
    by: str


class CorrKeywords(ReadingKeywords, total=False):
    features: Names
    exclude: Names
    categorical: Names
    method: Literal["pearson", "spearman", "kendall", "covariance", "distance", "mi"]
    scheduler: str


class _FittingKeywords(ReadingKeywords, total=False):
    features: Names
    exclude: Names
    categorical: Names
    reference: Names | Mapping[str, object]
    classes: str | Iterable[object]
    missing: Literal["drop", "impute", "error"]
    log_target: bool
    formula: str
    no_intercept: bool
    weights: str
    frequency: str
    exposure: str
    penalty: Literal["ridge", "lasso", "elastic-net", "firth"]
    l1_ratio: float
    quantile: float
    no_standardize: bool
    penalize_intercept: bool
    split: Literal["kfold", "holdout", "loo", "time"]
    k: int
    test_size: float
    fold_column: str
    group: str
    order_by: str
    metric: Literal["rmse", "mse", "mae", "r2", "pinball", "log_loss", "accuracy", "auc"]
    rule: Literal["min", "1se"]
    seed: int
    scheduler: str


class FitKeywords(_FittingKeywords, total=False):
    by: str
    method: str
    lambda_: float | Auto | Iterable[float | Auto]
    degree: int | Iterable[int]
    curve: str
    start: str | Mapping[str, float]
    bounds: str | Mapping[str, Sequence[float | None]]
    tau: float | Auto | Iterable[float | Auto]
    neighbors: int | Auto | Iterable[int | Auto]
    distance: Literal["euclidean", "manhattan", "chebyshev"]
    aggregate: Literal["mean", "distance", "linear", "lwlr"]
    landmarks: int
    kernel: Literal["rbf", "linear", "poly", "tanh"]
    gamma: float | Auto | Iterable[float | Auto]
    coef0: float
    solver: str | Iterable[str]
    learning_rate: float | Iterable[float]
    schedule: Literal["constant", "decay", "adaptive"]
    batch_size: int
    max_iter: int
    tol: float
    early_stop: int
    strata: str
    se: Literal["classical", "quasi", "hc1", "hc3", "hac"]
    cluster: str
    lags: int
    diagnose: bool
    level: float
    test: Data
    like: Model | Path


class CvKeywords(_FittingKeywords, total=False):
    method: str | Iterable[str]
    lambda_: float | Auto | Iterable[float | Auto]
    degree: int | Iterable[int]
    curve: str
    start: str | Mapping[str, float]
    bounds: str | Mapping[str, Sequence[float | None]]
    tau: float | Auto | Iterable[float | Auto]
    neighbors: int | Auto | Iterable[int | Auto]
    distance: Literal["euclidean", "manhattan", "chebyshev"]
    aggregate: Literal["mean", "distance", "linear", "lwlr"]
    landmarks: int
    kernel: Literal["rbf", "linear", "poly", "tanh"]
    gamma: float | Auto | Iterable[float | Auto]
    coef0: float
    solver: str
    learning_rate: float
    schedule: Literal["constant", "decay", "adaptive"]
    batch_size: int
    max_iter: int
    tol: float
    early_stop: int
    strata: str


class PolySweepKeywords(_FittingKeywords, total=False):
    method: str
    lambda_: float | Auto
    solver: str
    test: Data
    max_degree: int
    degrees: str | Iterable[int]


class SelectKeywords(_FittingKeywords, total=False):
    method: str
    lambda_: float | Auto
    degree: int
    tau: float | Auto
    neighbors: int | Auto
    distance: Literal["euclidean", "manhattan", "chebyshev"]
    aggregate: Literal["mean", "distance", "linear", "lwlr"]
    landmarks: int
    kernel: Literal["rbf", "linear", "poly", "tanh"]
    gamma: float | Auto
    coef0: float
    solver: str
    strategy: Literal["filter", "forward", "backward", "best-subset", "lasso"]
    criterion: Literal["cv", "aic", "bic"]
    top: int
    filter_by: Literal["pearson", "mi"]
    threshold: float
