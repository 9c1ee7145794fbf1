"""Choose features, or the terms of a formula."""

from typing import Unpack

from regcli.analysis.job import Job, run_job
from regcli.analysis.selection.procedure import refit_selected, select_terms
from regcli.commands.model import Model, Result
from regcli.core.options.request import parse_request
from regcli.keywords import SelectKeywords
from regcli.numerics.arrays import quiet
from regcli.reports.plots.fit import final_plots
from regcli.reports.select import select_report
from regcli.tables.foreign import as_arguments
from regcli.tables.table import Data, Target


@quiet
def select(data: Data, target: Target = None, **options: Unpack[SelectKeywords]) -> Result:
    """Choose among the columns, or a formula's terms. The options are those of `regcli select`."""
    data, given = as_arguments(data, target, options)
    spec, lists = parse_request("select", given)
    return run_job(spec, lists, data, _select)


def _select(job: Job) -> Result:
    selection = select_terms(job)

    def refit() -> Model:
        final, fitted = refit_selected(job, selection)
        return Model(fitted, lambda: final_plots(final), job.sources)

    return Result(select_report(selection), refit)
