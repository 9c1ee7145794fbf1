"""The rows that a fit is tested on: those of --test, or those that --test-size holds out."""

from contextlib import closing
from dataclasses import dataclass, replace
from typing import Any

from regcli.analysis.row_notices import failure_notices, fill_notices
from regcli.analysis.scoring import errors_in, held_out_metrics
from regcli.core.errors import DataError
from regcli.core.options.spec import Spec
from regcli.core.report import Notice
from regcli.design.design import Design
from regcli.design.training.folds import Subset
from regcli.design.training.training import Training
from regcli.design.variables import derive
from regcli.fitted.groups import GroupedPredictor
from regcli.fitted.model import FittedModel
from regcli.fitted.result import FitResult
from regcli.numerics.metrics import Errors
from regcli.numerics.parallel import total
from regcli.tables.block import Block
from regcli.tables.reader import Reader
from regcli.tables.table import InputTable


@dataclass(frozen=True)
class TestRows:
    """The rows come from `readers` for --test, or are `held_out` for --test-size. There may be none."""

    spec: Spec
    readers: list[Reader] | None = None
    """They are opened once, so that a pipe serves every fit."""
    held_out: Subset | None = None
    held_out_by: str | None = None
    """How they were held out, in the words of a report."""

    @staticmethod
    def of_file(spec: Spec) -> TestRows:
        if spec.validation.test is None:
            return TestRows(spec)
        return TestRows(spec, InputTable(spec.validation.test, spec.reading, among_others=True).readers)

    @staticmethod
    def held_out_of(training: Training, spec: Spec) -> tuple[Training, TestRows]:
        """Split the rows into those that are left to fit and those that are held out."""
        split = replace(training.split, kind="holdout")
        _, pairs = Subset(training.folds(split)).pairs()
        ((train, test),) = pairs
        kept = training.of_rows(train.rows, training.dropped)
        return kept, TestRows(spec, held_out=test, held_out_by=split.described(1))

    def errors(self, predictor: GroupedPredictor) -> tuple[dict[Any, Errors], list[Notice]]:
        """Return the errors by group, and the notices about rows that could not be scored as they are."""
        if not self.held_out:
            by_group, _, notices = errors_in(predictor, self.readers or [], self.spec)
            return by_group, notices
        by_group, tally = self.held_out.rows.reduce(predictor.as_in_validation().errors)
        notices = [*failure_notices(tally, "Of those held out, could not score"), *fill_notices(tally)]
        if not by_group:
            raise DataError(notices[0].message)
        return by_group, notices

    def measured(self, model: FittedModel) -> FittedModel:
        """Return the model with its metrics on these rows, overall and for each group."""
        if not self.held_out and not self.readers:
            return model
        by_group, notices = self.errors(model.predictor)
        result = self._with_metrics(model.result, total(by_group.values()))
        if result.groups:
            groups = [self._with_metrics(group, by_group.get(group.group)) for group in result.groups]
            result = replace(result, groups=groups)
        return replace(model, result=replace(result, notices=[*result.notices, *notices]))

    def _with_metrics(self, result: FitResult, errors: Errors | None) -> FitResult:
        if errors is None:
            return result
        test_metrics = {"n": errors.count, **held_out_metrics(errors)}
        return replace(result, test_metrics=test_metrics, held_out_by=self.held_out_by)

    def sample(self, design: Design, column: str) -> Block | None:
        """Return some of the rows, with the target and one other column, or None if there are no rows."""
        if not self.readers:
            return derive(self.held_out.sample, [design.target]) if self.held_out else None
        table = InputTable(self.readers, self.spec.reading)
        columns = [design.columns[name] for name in dict.fromkeys([column, *design.target.columns])]
        scan = table.scan(columns, decided=False, keep_empty=True)
        with closing(scan.map(lambda parsed: parsed.block)) as blocks:
            return derive(next(blocks), [design.target])
