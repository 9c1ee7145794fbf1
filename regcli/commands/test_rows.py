"""The rows that a fit is tested on: those of --test, or those that --test-size holds out."""

from contextlib import closing
from dataclasses import dataclass, replace

from regcli.commands.score import errors_in, held_out_metrics
from regcli.core.errors import DataError
from regcli.core.options.spec import Spec
from regcli.design.design import Design
from regcli.design.training.folds import Subset
from regcli.design.training.training import Training
from regcli.design.variables import derive
from regcli.fitted.model import FittedModel
from regcli.numerics.parallel import total
from regcli.reports.curve_plots import Along
from regcli.reports.predictions import failure_notices, fill_notices
from regcli.tables.block import Block
from regcli.tables.reader import Reader
from regcli.tables.table import InputTable


@dataclass(frozen=True)
class TestRows:
    spec: Spec
    readers: list[Reader] | None = None
    """Opened once, so that a pipe serves every fit."""
    held_out: Subset | None = None
    how: str | None = None

    @staticmethod
    def of_file(spec: Spec) -> TestRows:
        test = spec.validation.test
        return TestRows(
            spec, None if test is None else InputTable(test, spec.reading, among_others=True).readers
        )

    @staticmethod
    def held_out_of(training: Training, spec: Spec) -> tuple[Training, TestRows]:
        """With the rows that are left to fit."""
        split = replace(training.split, kind="holdout")
        _, ((train, test),) = Subset(training.folds(split)).pairs()
        kept = training.of_rows(train.rows)
        kept.dropped = training.dropped
        return kept, TestRows(spec, held_out=test, how=split.described(1))

    def add_metrics(self, model: FittedModel) -> None:
        if self.held_out:
            groups, tally = self.held_out.rows.reduce(model.predictor.as_in_validation().errors)
            notices = [*failure_notices(tally, "Of those held out, could not score"), *fill_notices(tally)]
            if not groups:
                raise DataError(notices[0].message)
        elif self.readers:
            groups, _, notices = errors_in(model.predictor, self.readers, self.spec)
        else:
            return
        result = model.result
        for part in [result, *(result.groups or [])]:
            if errors := total(groups.values()) if part is result else groups.get(part.group):
                part.test_metrics, part.held_out_by = (
                    {"n": errors.count, **held_out_metrics(errors)},
                    self.how,
                )
        result.notices += notices

    def to_draw(self, design: Design) -> Block | None:
        """Some of them, if a plot of this design has a place for them."""
        along = Along.of(design, with_category=True)
        if along is None or not self.readers:
            return self.held_out.sample if along and self.held_out else None
        table = InputTable(self.readers, self.spec.reading)
        columns = [design.columns[name] for name in dict.fromkeys([along.column, *design.target.columns])]
        with closing(
            table.scan(columns, decided=False, keep_empty=True).map(lambda own: own.block)
        ) as blocks:
            return derive(next(blocks), [design.target])
