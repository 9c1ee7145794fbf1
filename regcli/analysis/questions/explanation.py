"""Which columns drive a model's predictions, in which direction and by how much."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from regcli.analysis.questions.averaging import Averaging
from regcli.analysis.questions.black_box_probe import BlackBoxProbe
from regcli.analysis.questions.curve_probe import CurveProbe
from regcli.analysis.questions.effects import DeltaMethod, curve_points
from regcli.analysis.questions.grouped_probe import GroupedProbe
from regcli.analysis.questions.levers import MOST_LEVELS, Lever, constant_moves, levers_of
from regcli.analysis.questions.linear_probe import LinearProbe
from regcli.analysis.questions.made_up import made_up_rows
from regcli.analysis.questions.responses import Probe
from regcli.analysis.results.questions import ExplainResult, ResponseCurve
from regcli.core.errors import UsageError
from regcli.core.options.spec import Spec
from regcli.core.report import Notice
from regcli.core.text import agreeing, find_name, listed, quoted, shell_list
from regcli.fitted.groups import GroupedPredictor
from regcli.fitted.model import FittedModel
from regcli.fitted.predictor import Predictor
from regcli.models.curve.fitted import FittedCurve
from regcli.models.figures import ErrorKind
from regcli.models.linear.coefficients import Coefficients
from regcli.tables.table import Data, InputTable

_EVEN_VALUES = 10_000
"""Without rows, so many values spread evenly over a column's range stand in for them."""


def explanation_of(
    model: FittedModel, data: Data | None, spec: Spec, effects_only: bool = False
) -> ExplainResult:
    """Explain a model by averaging over some rows, or without them as far as that can be done."""
    predictor = model.predictor
    if not predictor.design.features and not effects_only:
        raise UsageError("This model uses no column, so there is nothing to explain.")
    levers = levers_of(predictor)
    probe = _probe_of(predictor)
    if spec.questions.pairwise:
        levers = [_category_named(spec.questions.pairwise, levers)]
    heading = ExplainResult(
        method=model.result.method,
        target=model.result.target,
        n=None,
        scale=_scale(predictor),
        errors=model.result.errors if probe.covariance else ErrorKind(),
        level=spec.inference.level,
    )
    if data is None:
        result = _without_rows(heading, predictor, probe, levers, spec)
        caveats = []
    else:
        table = InputTable(data, spec.reading, may_join=True)
        averaging = Averaging(predictor, probe, levers, spec, effects_only)
        result = table.settled(lambda: averaging.explain(heading, table))
        caveats = [*_median_notices(predictor), *_absorbed_notices(predictor, probe, result)]
    return replace(result, notices=[*result.notices, *caveats, *_undetermined_notices(predictor, result)])


def _probe_of(predictor: GroupedPredictor) -> Probe:
    if predictor.by is None:
        return _probe_of_one(predictor.first)
    probes = {
        group: _probe_of_one(replace(fitted, solution=fitted.solution.without_inference()))
        for group, fitted in predictor.groups.items()
    }
    return GroupedProbe(predictor, probes)


def _probe_of_one(predictor: Predictor) -> Probe:
    if isinstance(predictor.solution, Coefficients):
        return LinearProbe(predictor.design, predictor.solution)
    if isinstance(predictor.solution, FittedCurve):
        return CurveProbe(predictor.design, predictor.solution)
    return BlackBoxProbe(predictor)


def _category_named(typed: str, levers: Sequence[Lever]) -> Lever:
    """Find the category whose levels --pairwise is to compare."""
    by_column = {lever.column: lever for lever in levers if not lever.is_comparison}
    name = find_name(typed, list(by_column))
    if name is None:
        known = listed(column for column, lever in by_column.items() if lever.levels) or "none"
        raise UsageError(f"--pairwise: the model has no category {quoted(typed)}. It has: {known}.")
    lever = by_column[name]
    if lever.levels is None:
        raise UsageError(
            f"{quoted(name)} is a number, with no levels. Fit with --categorical {shell_list([name])}"
        )
    if not 2 <= len(lever.levels) <= MOST_LEVELS:
        raise UsageError(f"--pairwise takes 2 to {MOST_LEVELS} levels. Compare a few with regcli test.")
    return lever


def _scale(predictor: GroupedPredictor) -> str:
    """Say in words what the model predicts."""
    target = predictor.design.target.name
    classes = predictor.classes
    if len(classes) == 2:
        return f"P({target} = {classes[1]})"
    if classes:
        return f"the probability of each {target}"
    # Logs keep a quantile in its place, and make the mean of even errors a median.
    if predictor.design.log_target and not predictor.quantile:
        return _quantile_of(target, 0.5)
    return _quantile_of(target, predictor.quantile)


def _quantile_of(target: str, quantile: float | None) -> str:
    if quantile is None:
        return target
    return f"the median of {target}" if quantile == 0.5 else f"the {quantile:g} quantile of {target}"


def _without_rows(
    heading: ExplainResult, predictor: GroupedPredictor, probe: Probe, levers: list[Lever], spec: Spec
) -> ExplainResult:
    """Give what needs no rows: the curve of a model of one column, and constant effects on the link scale."""
    design = predictor.design
    solution = predictor.first.solution
    is_pairwise = bool(spec.questions.pairwise)
    result = replace(heading, curves=_curves_of_only_column(predictor, probe, levers, heading.level))
    moves = {}
    if isinstance(probe, LinearProbe) and isinstance(solution, Coefficients) and solution.outputs == 1:
        link_probe = LinearProbe(design, solution, on_link_scale=True)
        moves = constant_moves(link_probe, levers, design)
        if moves:
            delta_method = DeltaMethod(link_probe, (), heading.level)
            result = replace(
                result,
                scale=_quantile_of(solution.equations(design).left_sides[0], predictor.quantile),
                effects=delta_method.effects(moves),
                pairs=delta_method.pairs(moves[levers[0]]) if is_pairwise else None,
            )
    if not moves and (is_pairwise or not result.curves):
        raise UsageError(
            "This model's effects depend on the rows that they are averaged over. Name a file of some, "
            "such as the one that it was fitted to."
        )

    lacking = [] if is_pairwise else ["importances"]
    if varying := list(dict.fromkeys(quoted(lever.column) for lever in levers if lever not in moves)):
        lacking.append(f"the {agreeing(len(varying), 'effect', 'effects')} of {listed(varying, 4)}")
    if result.scale != heading.scale:
        lacking.append(f"effects on {heading.scale} itself")
    if not lacking:
        return result
    message = f"Name a file of rows for {' and for '.join(lacking)}."
    return replace(result, notices=[Notice("needs-rows", message)])


def _curves_of_only_column(
    predictor: GroupedPredictor, probe: Probe, levers: list[Lever], level: float
) -> list[ResponseCurve]:
    """Trace a model of one column, which has no others to average over. Any other model gets no curves."""
    if len(predictor.columns()) != 1 or not levers:
        return []
    lever = levers[0]
    if lever.span:
        at = curve_points(np.linspace(*lever.span, _EVEN_VALUES), np.ones(_EVEN_VALUES))
    elif lever.levels:
        at = []
    else:
        return []
    responses = probe.on(made_up_rows([predictor.design], 1))
    return DeltaMethod(probe, predictor.classes, level).curves(lever, responses, np.ones(1), at)


def _median_notices(predictor: GroupedPredictor) -> list[Notice]:
    """Warn if the effects are not on the mean. A report's title tells as much, but CSV has no title."""
    if not predictor.quantile and not predictor.design.log_target:
        return []
    cause = "" if predictor.quantile else ", since the model was fitted to its logarithm"
    return [Notice("not-the-mean", f"The effects are on {_scale(predictor)}, not its mean{cause}.")]


def _absorbed_notices(predictor: GroupedPredictor, probe: Probe, result: ExplainResult) -> list[Notice]:
    """Tell which errors and bands are missing because they depend on absorbed effects."""
    if probe.has_bands or not probe.covariance:
        return []
    without_errors = dict.fromkeys(
        quoted(effect.column)
        for effect in result.effects
        if np.isnan(effect.figures.std_error) and not np.isnan(effect.figures.estimate)
    )
    lacking = []
    if without_errors:
        lacking.append(f"standard errors for {listed(without_errors, 4)}")
    if result.curves:
        lacking.append("bands")
    if not lacking:
        return []
    labels = listed(quoted(effect.label) for effect in predictor.design.effects or ())
    message = (
        f"No {', and no '.join(lacking)}: they depend on the absorbed effects of {labels}, whose own "
        "errors are not known. To get them, fit those levels as categories, before the bar."
    )
    return [Notice("absorbed-errors", message)]


def _undetermined_notices(predictor: GroupedPredictor, result: ExplainResult) -> list[Notice]:
    columns = dict.fromkeys(effect.column for effect in result.effects if np.isnan(effect.figures.estimate))
    if not columns:
        return []
    cause = "no training rows tell what such a change does while the other columns stay as they are"
    if predictor.by:
        cause += ", in some group. Leave out that group's rows with --where"
    return [Notice("undetermined", f"Some effects of {listed(map(quoted, columns), 4)} are empty: {cause}.")]
