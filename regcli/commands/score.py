"""A model's error on labelled rows."""

import math
from typing import Any

from regcli.commands.result import plain
from regcli.compute.parallel import total
from regcli.core.errors import DataError, UsageError
from regcli.core.report import Facts, Json, Notice, Report, Section, Table, Text
from regcli.core.text import counted, find_name
from regcli.model.predictors import Predictors, failure_notices, fill_notices, range_notices
from regcli.options.spec import Spec
from regcli.reading.table import Data
from regcli.reading.table import Table as InputTable
from regcli.reports.fit import confusion_table, labelled
from regcli.stats.metrics import Errors


def errors_in(
    predictors: Predictors, data: Data, spec: Spec
) -> tuple[dict[Any, Errors], dict[str, Any], list[Notice]]:
    """The errors by group, the tally of the rows, and what reading them noticed."""
    table, design = InputTable(data, spec), predictors.design
    weights = [name for name in (design.weights, design.frequency) if name and find_name(name, table.names)]
    columns = predictors.columns([*design.target.columns, *weights])

    def measure() -> tuple[dict[Any, Errors], dict[str, Any]]:
        return total(table.scan(columns, decided=False).map(lambda parsed: predictors.errors(parsed.block)))

    errors, tally = table.settled(measure)
    notices = [
        *table.notices(tally),
        *failure_notices(tally, f"In {table.name}, could not score"),
    ]
    if not errors:
        raise DataError(notices[-1].message if tally["rows"] else f"{table.name} has no rows to score.")
    if tally["failed"] and spec.missing == "error":
        raise DataError(f"{notices[-1].message} Mend those rows, or drop --missing error.")
    if 2 * (tally["rows"] - tally["failed"]) < tally["labelled"] and spec.missing != "drop":
        raise DataError(
            f"{notices[-1].message} The rest may not be typical. Fit with --missing impute or without those "
            "columns, or score the rest with --missing drop."
        )
    return errors, tally, [*notices, *fill_notices(tally)]


def held_out_metrics(errors: Errors) -> Json:
    metrics = errors.metrics()
    if errors.moments:
        metrics["correlation"] = errors.moments.correlation[0, 1] if errors.moments.squares.all() else None
    return metrics


def score(predictors: Predictors, data: Data, spec: Spec) -> Report:
    if spec.missing == "impute":
        raise UsageError("A model fills gaps only if it was fitted with --missing impute. Give that to fit.")
    groups, tally, notices = errors_in(predictors, data, spec)
    errors, notices = total(groups.values()), [*notices, *range_notices(tally, predictors)]
    fields = {
        "n": errors.count,
        "n_dropped": tally["failed"],
        "metrics": held_out_metrics(errors),
        "confusion": errors.confusion,
    }
    if predictors.by:
        found = [(group, groups[group]) for group in predictors.groups if group in groups]
        fields["groups"] = [
            {"group": group, "n": part.count, "metrics": held_out_metrics(part)} for group, part in found
        ]
    fields = plain(fields | {"notices": notices})
    sections: list[Section] = [
        Text(
            f"Error in predicting {predictors.design.target.name} on {counted(errors.count, 'row')}", "title"
        ),
        Facts("", labelled(fields["metrics"])),
    ]
    parts = fields.get("groups", [fields])
    table = Table.of(
        [{key: part[key] for key in ("group", "n") if key in part} | part["metrics"] for part in parts],
        optional=[["sse"], ["mse"]],
    )
    sections += [table] if predictors.by else []
    if predictors.classes:
        weighted = not math.isclose(errors.weight, errors.count)
        sections.append(confusion_table(predictors.classes, fields["confusion"], weighted))
    return Report(fields, table, sections, notices)
