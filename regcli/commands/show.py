"""`show`: saved models side by side."""

from collections.abc import Sequence
from dataclasses import replace

from regcli.analysis.questions.lineup import lineup_of
from regcli.core.options.spec import Spec
from regcli.core.report import Report
from regcli.fitted.model import FittedModel
from regcli.reports.plots.saved import coefficient_plots
from regcli.reports.side_by_side import side_by_side


def show(models: Sequence[tuple[str, FittedModel]], spec: Spec) -> Report:
    lineup = lineup_of(models, spec)
    designs = [model.predictor.design for _, model in lineup.models]
    report = side_by_side(lineup.shown, designs, lineup.ratio, lineup.notices)
    return replace(report, plots=lambda: coefficient_plots(dict(lineup.models)))
