"""Training and held-out error by polynomial degree."""

from typing import Unpack

from regcli.analysis.comparison.sweep import compare_degrees
from regcli.analysis.job import Job, run_job
from regcli.commands.model import Result, model_of
from regcli.core.options.request import parse_request
from regcli.keywords import PolySweepKeywords
from regcli.numerics.arrays import quiet
from regcli.reports.poly_sweep import sweep_report
from regcli.tables.foreign import as_arguments
from regcli.tables.table import Data, Target


@quiet
def poly_sweep(data: Data, target: Target = None, **options: Unpack[PolySweepKeywords]) -> Result:
    """Fit and validate each degree. The options are those of `regcli poly-sweep`."""
    data, given = as_arguments(data, target, options)
    spec, lists = parse_request("poly-sweep", given)
    return run_job(spec, lists, data, _poly_sweep)


def _poly_sweep(job: Job) -> Result:
    sweep = compare_degrees(job)
    return Result(sweep_report(sweep), lambda: model_of(sweep.refit(), sweep.result.notices, job.sources))
