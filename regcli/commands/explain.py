"""`explain`: which columns drive a model's predictions, in which direction and by how much."""

from regcli.analysis.questions.explanation import explanation_of
from regcli.core.options.spec import Spec
from regcli.core.report import Report
from regcli.fitted.model import FittedModel
from regcli.reports.explain import explain_report
from regcli.tables.table import Data


def explain(model: FittedModel, data: Data | None, spec: Spec) -> Report:
    dates = [column.name for column in model.predictor.columns() if column.kind == "date"]
    return explain_report(explanation_of(model, data, spec), dates)
