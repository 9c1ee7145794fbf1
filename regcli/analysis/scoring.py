"""A model's error on labelled rows."""

import math
from typing import Any, NamedTuple

from regcli.analysis.row_notices import failure_notices, fill_notices, range_notices
from regcli.core.errors import DataError
from regcli.core.options.spec import Spec
from regcli.core.report import Notice
from regcli.core.text import find_name
from regcli.design.variables import Variable
from regcli.fitted.groups import GroupedPredictor
from regcli.fitted.result import GroupScore, ScoreResult
from regcli.fitted.tally import Tally
from regcli.models.figures import Metrics
from regcli.numerics.metrics import Errors
from regcli.numerics.parallel import total
from regcli.tables.table import Data, InputTable


class ScoredRows(NamedTuple):
    errors_by_group: dict[Any, Errors]
    tally: Tally
    notices: list[Notice]


def score_of(predictor: GroupedPredictor, data: Data, spec: Spec) -> ScoreResult:
    """Measure a model's error on some rows, overall and in each of its groups."""
    errors_by_group, tally, notices = errors_in(predictor, data, spec)
    errors = total(errors_by_group.values())
    groups = None
    if predictor.by:
        groups = [
            GroupScore(group, errors_by_group[group].count, held_out_metrics(errors_by_group[group]))
            for group in predictor.groups
            if group in errors_by_group
        ]
    return ScoreResult(
        n=errors.count,
        n_dropped=tally.failed,
        metrics=held_out_metrics(errors),
        confusion=None if errors.confusion is None else errors.confusion.tolist(),
        threshold=predictor.threshold,
        groups=groups,
        notices=[*notices, *range_notices(tally, predictor)],
    )


def errors_in(predictor: GroupedPredictor, data: Data, spec: Spec) -> ScoredRows:
    """Sum a model's errors in one pass over some rows. Refuse if too few of them can be scored."""
    table = InputTable(data, spec.reading, among_others=spec.validation.test is not None)
    design = predictor.design
    weight_columns = columns_if_present(design.weights, table) + columns_if_present(design.frequency, table)
    columns = predictor.columns([*design.target.columns, *weight_columns])

    def measure() -> tuple[dict[Any, Errors], Tally]:
        scan = table.scan(columns, decided=False)
        return predictor.errors_of(scan.map(lambda parsed: predictor.outcomes(parsed.block)))

    errors_by_group, tally = table.settled(measure)
    notices = [*table.notices(tally.reading), *failure_notices(tally, f"In {table.name}, could not score")]
    if not errors_by_group:
        raise DataError(notices[-1].message if tally.rows else f"{table.name} has no rows to score.")
    if tally.failed and spec.columns.missing == "error":
        raise DataError(f"{notices[-1].message} Mend those rows, or drop --missing error.")
    scored_rows = tally.rows - tally.failed
    if scored_rows < tally.labelled / 2 and spec.columns.missing != "drop":
        raise DataError(
            f"{notices[-1].message} The rest may not be typical. Fit with --missing impute or without those "
            "columns, or score the rest with --missing drop."
        )
    return ScoredRows(errors_by_group, tally, [*notices, *fill_notices(tally)])


def held_out_metrics(errors: Errors) -> Metrics:
    """Give the usual metrics, and for a number the correlation of the predictions with the target."""
    if not errors.moments:
        return errors.metrics()
    both_vary = errors.moments.squares.all()
    return errors.metrics() | {"correlation": errors.moments.correlation[0, 1] if both_vary else math.nan}


def columns_if_present(variable: Variable | None, table: InputTable) -> list[str]:
    """Name the columns of a variable that new rows need not have, or none unless the table has them all."""
    if variable and all(find_name(name, table.names) for name in variable.columns):
        return variable.columns
    return []
