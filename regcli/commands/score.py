"""`score`: a model's error on labelled rows."""

from regcli.analysis.scoring import score_of
from regcli.core.errors import UsageError
from regcli.core.options.spec import Spec
from regcli.core.report import Report
from regcli.fitted.groups import GroupedPredictor
from regcli.reports.score import score_report
from regcli.tables.table import Data


def score(predictor: GroupedPredictor, data: Data, spec: Spec) -> Report:
    if spec.columns.missing == "impute":
        raise UsageError("A model fills gaps only if it was fitted with --missing impute. Give that to fit.")
    predictor = predictor.with_threshold(spec.prediction.cutoff)
    return score_report(score_of(predictor, data, spec), predictor)
