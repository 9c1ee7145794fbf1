"""`corr`: how columns relate to each other, and to a target."""

from typing import Unpack

from regcli.analysis.correlation import SUMMED_MEASURES, correlations_of
from regcli.commands.model import Result
from regcli.core.errors import UsageError
from regcli.core.options.request import parse_request
from regcli.keywords import CorrKeywords
from regcli.numerics.arrays import quiet
from regcli.reports.corr import corr_report
from regcli.tables.foreign import with_target
from regcli.tables.table import Data, InputTable, Target


@quiet
def corr(data: Data, target: Target = None, **options: Unpack[CorrKeywords]) -> Result:
    """Measure each pair of columns on its complete rows. The options are those of `regcli corr`."""
    data, target = with_target(data, target)
    spec, _ = parse_request("corr", {"target": target, **options})
    if spec.reading.scheduler and spec.search.measure not in SUMMED_MEASURES:
        raise UsageError(f"--scheduler applies to --method {', '.join(SUMMED_MEASURES)}.")
    table = InputTable(data, spec.reading, may_join=True)
    correlations = table.settled(lambda: correlations_of(table, spec))
    return Result(
        corr_report(correlations.result, correlations.strengths, correlations.sample, correlations.dates)
    )
