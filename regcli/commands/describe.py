"""`describe`: how each column is read, with its gaps, range and shape."""

from typing import Unpack

from regcli.analysis.description import description_of
from regcli.commands.model import Result
from regcli.core.options.request import parse_request
from regcli.keywords import DescribeKeywords
from regcli.numerics.arrays import quiet
from regcli.reports.describe import describe_report
from regcli.tables.table import Data, InputTable


@quiet
def describe(data: Data, **options: Unpack[DescribeKeywords]) -> Result:
    """Describe the columns as the other commands would read them. The options are `regcli describe`'s."""
    spec, _ = parse_request("describe", options)
    table = InputTable(data, spec.reading, may_join=True)
    description = description_of(table, spec)
    return Result(describe_report(description.result, table.name, description.profiles))
