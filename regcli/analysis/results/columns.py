"""What `corr` and `describe` find. A figure that cannot be given is NaN or None."""

from dataclasses import dataclass

from regcli.core.fields import inline, optional
from regcli.core.report import Notice
from regcli.numerics.arrays import Array


@dataclass(frozen=True)
class Relation:
    value: float
    p_value: float
    n: int


@dataclass(frozen=True, kw_only=True)
class RankedColumn:
    column: str
    relation: Relation = inline()


@dataclass(frozen=True, kw_only=True)
class Pair:
    columns: list[str]
    relation: Relation = inline()
    strength: float


@dataclass(frozen=True, kw_only=True)
class CorrResult:
    method: str
    estimator: str | None
    n: int
    columns: list[str]
    matrix: Array | None
    p_values: Array | None
    target: str | None
    ranking: list[RankedColumn] | None
    strongest: list[Pair]
    redundant: list[list[str]]
    constant: list[str]
    notices: list[Notice]


@dataclass(frozen=True, kw_only=True)
class DescribedColumn:
    name: str
    kind: str
    format: str | None
    missing: int
    distinct: int | None = None
    mean: float | str | None = None
    """For dates, the mean and the ends are ISO text."""
    sd: float | None = None
    min: float | str | None = None
    max: float | str | None = None


@dataclass(frozen=True, kw_only=True)
class DescribeResult:
    group: str | None = optional()
    n: int
    columns: list[DescribedColumn]
    by: str | None = optional()
    groups: list[DescribeResult] | None = optional()
    notices: list[Notice] | None = optional()
