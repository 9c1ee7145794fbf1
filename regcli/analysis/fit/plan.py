"""What `fit` settles before it fits anything: its candidates, its rows, and the rows that it is tested on."""

from dataclasses import dataclass, replace

from regcli.analysis.final_fit import FinalFit, fitted_model
from regcli.analysis.job import Job, is_tuned, need_of
from regcli.analysis.validation.testing_rows import TestRows
from regcli.core.options.registry import Trait, method_of
from regcli.core.options.rules import FIT_RULES, enforce
from regcli.core.options.spec import Spec
from regcli.core.report import Notice
from regcli.design.training.checks import data_notices
from regcli.design.training.training import Training
from regcli.fitted.model import FittedModel
from regcli.tables.table import paths_of


@dataclass(frozen=True)
class FitPlan:
    training: Training
    """The rows to fit, without any that are held out."""
    test: TestRows
    specs: list[Spec]
    """There is one for each combination of the listed values."""
    varied: list[str]
    """The options that were given several values."""
    notices: list[Notice]
    """The notices about the data, which come before those of a fit."""
    sources: list[str]
    """The files that are read, which saving must not overwrite."""

    def tested_model(self, final: FinalFit, more_notices: list[Notice] | None = None) -> FittedModel:
        """Make the model of a fit, with the notices about the data and its errors on the test rows."""
        return self.test.measured(fitted_model(final, [*self.notices, *(more_notices or [])]))


def plan_fit(job: Job, saving: bool) -> FitPlan:
    """Check the options and read the rows.

    If `saving`, the first pass also prepares the folds that prediction intervals come from.
    """
    specs = job.specs()
    spec = specs[0]
    asked = spec.validation
    varied = [name for name, values in job.lists.items() if len(values) > 1]

    tunes = any(map(is_tuned, specs))
    # A classifier that regcli chose may yet need a tuned penalty.
    may_fall_back = job.roles.classifies and not spec.given & {"method", "penalty", "lambda_"}
    may_tune = tunes or may_fall_back
    holds_out = may_tune or bool(asked.test_size or spec.solving.early_stop)
    intervals_need_folds = not job.roles.classifies and not _has_exact_intervals(spec)
    may_split = holds_out or intervals_need_folds
    enforce(FIT_RULES, replace(job.case(spec), varied=varied, may_tune=may_tune, may_split=may_split))

    saves_intervals = saving and intervals_need_folds
    # Rows in memory are cheap to go back to, should anyone want the intervals.
    need = need_of(specs, folds=saves_intervals and not job.table.first.is_in_memory)
    training, specs = job.read(specs, need, splits=holds_out or saves_intervals)
    notices = [*training.notices, *data_notices(training, shuffles=tunes or bool(asked.test_size))]

    sources = list(job.sources)
    if asked.test is not None:
        sources += paths_of(asked.test)
    if asked.test_size:
        training, test = TestRows.held_out_of(training, spec)
    else:
        test = TestRows.of_file(spec)
    return FitPlan(training, test, specs, varied, notices, sources)


def _has_exact_intervals(spec: Spec) -> bool:
    return method_of(spec).has(Trait.PROJECTION) and spec.columns.missing != "impute"
