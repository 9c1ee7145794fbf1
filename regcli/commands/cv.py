"""Compare models on the same folds."""

from typing import Unpack

from regcli.analysis.comparison.leaderboard import compare_models
from regcli.analysis.job import Job, run_job
from regcli.commands.model import Result, model_of
from regcli.core.options.request import parse_request
from regcli.keywords import CvKeywords
from regcli.numerics.arrays import quiet
from regcli.reports.cv import cv_report
from regcli.tables.foreign import as_arguments
from regcli.tables.table import Data, Target


@quiet
def cv(data: Data, target: Target = None, **options: Unpack[CvKeywords]) -> Result:
    """Cross-validate the given methods or, with none given, all that suit. The options are `regcli cv`'s."""
    data, given = as_arguments(data, target, options)
    spec, lists = parse_request("cv", given)
    return run_job(spec, lists, data, _cv)


def _cv(job: Job) -> Result:
    board = compare_models(job)
    return Result(cv_report(board), lambda: model_of(board.refit(), board.result.notices, job.sources))
