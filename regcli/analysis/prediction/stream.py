"""Predictions for a stream of rows, made a run of rows at a time."""

from collections.abc import Callable, Iterator

import numpy as np

from regcli.analysis.prediction.solve_for import TargetSolver
from regcli.analysis.prediction.typed_rows import typed_rows
from regcli.analysis.row_notices import failure_notices, fill_notices, interval_notices, range_notices
from regcli.analysis.scoring import columns_if_present
from regcli.core.errors import UsageError
from regcli.core.options.spec import Spec
from regcli.core.report import Notice
from regcli.core.text import is_plain_number
from regcli.design.variables import derive
from regcli.fitted.groups import GroupedPredictor
from regcli.fitted.tally import Tally
from regcli.numerics.arrays import Array, quiet
from regcli.numerics.metrics import likeliest
from regcli.tables.block import Block
from regcli.tables.columns import Column
from regcli.tables.reader import Parsed
from regcli.tables.table import Data, InputTable
from regcli.tables.typed.reader import table_reader


class PredictionStream:
    """The new columns for the rows of some input. Its notices are complete once the rows have been taken."""

    def __init__(self, predictor: GroupedPredictor, data: Data, spec: Spec, is_live: bool = False) -> None:
        """If `is_live`, the rows of a slow pipe are answered as they come."""
        self._options = spec.prediction
        self._level = spec.inference.level
        if self._options.interval:
            predictor.check_interval(self._options.interval, self._level)
        elif "level" in spec.given:
            raise UsageError("--level applies with --interval prediction or confidence.")
        self._predictor = predictor.with_threshold(self._options.cutoff)
        self._solver = TargetSolver(self._predictor, spec) if self._options.solve_for else None
        self._tally = Tally()

        needed = self._needed_columns()
        self.table = self._open(data, needed, spec, is_live)
        self.read_columns = {column.name: column for column in (*self._weight_columns(), *needed)}
        self._scan = self.table.scan(list(self.read_columns.values()), decided=False, keep_empty=True)

    @property
    def _classes(self) -> tuple[str, ...]:
        return () if self._solver else tuple(self._predictor.classes)

    @property
    def names(self) -> list[str]:
        """The names of the new columns, in their order."""
        names = ["prediction", *(f"p_{label}" for label in self._classes)]
        if self._options.interval:
            names += ["lower", "upper"]
        if self._options.residuals:
            names.append("residual")
        return names

    @property
    def notices(self) -> list[Notice]:
        return [
            *self.table.notices(self._tally.reading),
            *failure_notices(self._tally, "No prediction for"),
            *fill_notices(self._tally),
            *interval_notices(self._tally),
            *range_notices(self._tally, self._predictor),
        ]

    def map[T](self, present: Callable[[Parsed, list[Array]], T]) -> Iterator[T]:
        """Give `present` each run of rows with its new columns, in which NaN or None is no prediction."""

        @quiet
        def answer(parsed: Parsed) -> tuple[T, Tally]:
            columns, tally = self._new_columns(parsed.block)
            return present(parsed, columns), tally

        for presented, tally in self._scan.map(answer, again=False):
            self._tally += tally
            yield presented

    def class_values(self) -> dict[str, object]:
        """Map the classes back to numbers or truths, if that is what they were in the training rows."""
        design = self._predictor.design
        target = design.columns.get(design.target.name)
        if target is None or target.kind not in ("boolean", "code"):
            return {}
        return {label: _as_value(label, target) for label in self._classes}

    def _needed_columns(self) -> list[Column]:
        predictor = self._predictor
        if self._solver:
            known = [column for column in predictor.columns() if column.name != self._solver.unknown.name]
            return [self._solver.wanted, *known]
        if not self._options.residuals:
            return predictor.columns()
        if len(predictor.classes) > 2:
            raise UsageError("--residuals applies to a number, or to two classes. Use regcli score.")
        return predictor.columns(predictor.design.target.columns)

    def _open(self, data: Data, needed: list[Column], spec: Spec, is_live: bool) -> InputTable:
        """Open the input, or in its place the rows that --at gives."""
        if self._options.at:
            design = self._predictor.design
            weights = [design.columns[name] for name in design.weights.columns] if design.weights else []
            data = [table_reader(typed_rows(self._options.at, needed, weights), spec.reading, "--at")]
        awaited = [column.name for column in needed] if is_live else None
        return InputTable(data, spec.reading, awaited=awaited)

    def _weight_columns(self) -> list[Column]:
        """List the columns of the weights, which only a prediction interval needs."""
        if self._options.interval != "prediction":
            return []
        design = self._predictor.design
        return [design.columns[name] for name in columns_if_present(design.weights, self.table)]

    def _new_columns(self, block: Block) -> tuple[list[Array], Tally]:
        if self._solver:
            values, tally = self._solver.answers(block)
            return [self._solver.shown(column) for column in values], tally
        predictor = self._predictor
        values, tally = predictor.predict(block, self._options.interval, self._level)
        columns = list(np.where(np.isinf(values), np.nan, values))
        if self._options.residuals:
            y = predictor.target_of(derive(block, [predictor.design.target]), Tally())
            predicted = columns[1] if predictor.classes else columns[0]  # of two classes, the event's
            columns.append(y - predicted)
        if predictor.classes:
            called = likeliest(values[: len(predictor.classes)], predictor.threshold)
            labels_then_none = np.array([*predictor.classes, None], dtype=object)
            columns.insert(0, labels_then_none[np.where(np.isnan(columns[0]), -1, called)])
        return columns, tally


def _as_value(label: str, column: Column) -> object:
    if label in column.spellings:
        return bool(column.spellings.index(label))
    if not is_plain_number(label):
        return label
    return int(label) if label.lstrip("+-").isdigit() else float(label)
