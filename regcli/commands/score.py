"""A model's error on labelled rows."""

import math
from typing import Any

from regcli.core.errors import DataError, UsageError
from regcli.core.options.spec import Spec
from regcli.core.report import Notice, Report
from regcli.core.text import find_name
from regcli.design.variables import Variable
from regcli.fitted.groups import GroupedPredictor
from regcli.fitted.result import GroupScore, ScoreResult
from regcli.fitted.tally import Tally
from regcli.models.figures import Metrics
from regcli.numerics.metrics import Errors
from regcli.numerics.parallel import total
from regcli.reports.predictions import failure_notices, fill_notices, range_notices, score_report
from regcli.tables.table import Data, InputTable


def columns_if_present(variable: Variable | None, table: InputTable) -> list[str]:
    """Those of a variable that new rows need not have."""
    names = variable.columns if variable else []
    return names if all(find_name(name, table.names) for name in names) else []


def errors_in(
    predictor: GroupedPredictor, data: Data, spec: Spec
) -> tuple[dict[Any, Errors], Tally, list[Notice]]:
    """The errors by group, the tally of the rows, and what reading them noticed."""
    table, design = (
        InputTable(data, spec.reading, among_others=spec.validation.test is not None),
        predictor.design,
    )
    weights = [name for v in (design.weights, design.frequency) for name in columns_if_present(v, table)]
    columns = predictor.columns([*design.target.columns, *weights])

    def measure() -> tuple[dict[Any, Errors], Tally]:
        return total(table.scan(columns, decided=False).map(lambda parsed: predictor.errors(parsed.block)))

    errors, tally = table.settled(measure)
    notices = [*table.notices(tally.reading), *failure_notices(tally, f"In {table.name}, could not score")]
    if not errors:
        raise DataError(notices[-1].message if tally.rows else f"{table.name} has no rows to score.")
    if tally.failed and spec.columns.missing == "error":
        raise DataError(f"{notices[-1].message} Mend those rows, or drop --missing error.")
    if 2 * (tally.rows - tally.failed) < tally.labelled and spec.columns.missing != "drop":
        raise DataError(
            f"{notices[-1].message} The rest may not be typical. Fit with --missing impute or without those "
            "columns, or score the rest with --missing drop."
        )
    return errors, tally, [*notices, *fill_notices(tally)]


def held_out_metrics(errors: Errors) -> Metrics:
    metrics = errors.metrics()
    if errors.moments:
        metrics["correlation"] = (
            errors.moments.correlation[0, 1] if errors.moments.squares.all() else math.nan
        )
    return metrics


def score(predictor: GroupedPredictor, data: Data, spec: Spec) -> Report:
    if spec.columns.missing == "impute":
        raise UsageError("A model fills gaps only if it was fitted with --missing impute. Give that to fit.")
    predictor = predictor.with_threshold(spec.prediction.cutoff)
    by_group, tally, notices = errors_in(predictor, data, spec)
    errors = total(by_group.values())
    result = ScoreResult(
        n=errors.count,
        n_dropped=tally.failed,
        metrics=held_out_metrics(errors),
        confusion=None if errors.confusion is None else errors.confusion.tolist(),
        threshold=predictor.threshold,
        notices=[*notices, *range_notices(tally, predictor)],
    )
    if predictor.by:
        scored = ((group, by_group[group]) for group in predictor.groups if group in by_group)
        result.groups = [GroupScore(group, own.count, held_out_metrics(own)) for group, own in scored]
    return score_report(result, predictor)
