"""Which columns drive a model's predictions, in which direction and by how much."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from regcli.analysis.questions.effects import Estimating, Lever, Moves, curve_points, levers_of, moves_of
from regcli.analysis.questions.grouped_probe import GroupedProbe
from regcli.analysis.questions.importance import Judge, importances
from regcli.analysis.questions.linear_probe import LinearProbe
from regcli.analysis.questions.made_up import made_up_rows
from regcli.analysis.questions.responses import BlackBox, CurveProbe, Probe
from regcli.analysis.questions.sample import Sample, counted_rows, weights_of
from regcli.analysis.results.questions import ExplainResult
from regcli.commands.score import columns_if_present
from regcli.core import progress
from regcli.core.errors import DataError, UsageError
from regcli.core.options.spec import Spec
from regcli.core.report import Notice
from regcli.core.text import agreeing, find_name, listed, quoted, shell_list
from regcli.design.design import Design
from regcli.design.training.rows import ParsedRows
from regcli.design.variables import derive
from regcli.fitted.groups import GroupedPredictor
from regcli.fitted.model import FittedModel
from regcli.fitted.predictor import Predictor
from regcli.fitted.tally import Tally
from regcli.models.curve.fitted import FittedCurve
from regcli.models.figures import ErrorKind
from regcli.models.linear.coefficients import Coefficients
from regcli.models.local.points import Points
from regcli.numerics.arrays import Array
from regcli.numerics.parallel import combine
from regcli.reports.predictions import failure_notices, fill_notices
from regcli.tables.block import Block
from regcli.tables.table import Data, InputTable

_MOST_LEVELS = 100
"""Each costs a pass over the rows, unless its effect is the same in all; and their pairs are many."""
_MOST_CURVES = 30
_MOST_SAMPLED, _MOST_SAMPLED_CELLS = 20_000, 4_000_000
_MOST_DISTANCES = 400_000_000
_FEWEST_SAMPLED = 200
_CURVE_SHARE = 4
"""A curve has many points, so it takes only one in so many of a full sample's rows."""


def explain(model: FittedModel, data: Data | None, spec: Spec, effects_only: bool = False) -> ExplainResult:
    predictor, fit = model.predictor, model.result
    if not predictor.design.features and not effects_only:
        raise UsageError("This model uses no column, so there is nothing to explain.")
    levers, probe = levers_of(predictor), _probe_of(predictor)
    if spec.questions.pairwise:
        levers = [_category(levers, spec.questions.pairwise)]
    result = ExplainResult(
        method=fit.method,
        target=fit.target,
        n=None,
        scale=_scale(predictor),
        errors=fit.errors if probe.covariance else ErrorKind(),
        level=spec.inference.level,
    )
    if data is None:
        _without_rows(result, predictor, probe, levers, spec)
    else:
        table = InputTable(data, spec.reading)
        table.settled(lambda: _on_rows(result, predictor, probe, levers, table, spec, effects_only))
        result.notices += [*_median_notices(predictor), *_absorbed_notices(predictor, probe, result)]
    if undetermined := [e.column for e in result.effects if np.isnan(e.figures.estimate)]:
        names = listed(map(quoted, dict.fromkeys(undetermined)), 4)
        cause = "no training rows tell what such a change does while the other columns stay as they are"
        cause += ", in some group. Leave out that group's rows with --where" if predictor.by else ""
        result.notices.append(Notice("undetermined", f"Some effects of {names} are empty: {cause}."))
    return result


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
    return BlackBox(predictor)


def _scale(predictor: GroupedPredictor) -> str:
    """What the model predicts."""
    target, classes = predictor.design.target.name, predictor.classes
    if classes:
        return f"P({target} = {classes[1]})" if len(classes) == 2 else f"the probability of each {target}"
    # Logs keep a quantile in its place, and make the mean of even errors a median.
    return _quantile_of(target, predictor.quantile or (0.5 if predictor.design.log_target else None))


def _quantile_of(target: str, quantile: float | None) -> str:
    if quantile is None:
        return target
    return f"the median of {target}" if quantile == 0.5 else f"the {quantile:g} quantile of {target}"


def _median_notices(predictor: GroupedPredictor) -> Iterator[Notice]:
    """A report's title tells as much, but CSV and a table of models have none."""
    if predictor.quantile or predictor.design.log_target:
        cause = "" if predictor.quantile else ", since the model was fitted to its logarithm"
        yield Notice("not-the-mean", f"The effects are on {_scale(predictor)}, not its mean{cause}.")


def _absorbed_notices(predictor: GroupedPredictor, probe: Probe, result: ExplainResult) -> Iterator[Notice]:
    if probe.has_bands or not probe.covariance:
        return
    without_errors = dict.fromkeys(
        quoted(effect.column)
        for effect in result.effects
        if np.isnan(effect.figures.std_error) and not np.isnan(effect.figures.estimate)
    )
    lacking = [f"standard errors for {listed(without_errors, 4)}"] if without_errors else []
    lacking += ["bands"] if result.curves else []
    if lacking:
        labels = listed(quoted(effect.label) for effect in predictor.design.effects or ())
        message = (
            f"No {', and no '.join(lacking)}: they depend on the absorbed effects of {labels}, whose own "
            "errors are not known. To get them, fit those levels as categories, before the bar."
        )
        yield Notice("absorbed-errors", message)


def _category(levers: Sequence[Lever], typed: str) -> Lever:
    own = {lever.column: lever for lever in levers if lever.name == lever.column}
    name = find_name(typed, list(own))
    if name is None:
        known = listed(column for column, lever in own.items() if lever.levels) or "none"
        raise UsageError(f"--pairwise: the model has no category {quoted(typed)}. It has: {known}.")
    if own[name].levels is None:
        raise UsageError(
            f"{quoted(name)} is a number, with no levels. Fit with --categorical {shell_list([name])}"
        )
    if not 2 <= len(own[name].levels or ()) <= _MOST_LEVELS:
        raise UsageError(f"--pairwise takes 2 to {_MOST_LEVELS} levels. Compare a few with regcli test.")
    return own[name]


def _constant_moves(probe: Probe, levers: Sequence[Lever], predictor: GroupedPredictor) -> dict[Lever, Moves]:
    """Of the columns whose effect needs no rows, from a made-up one."""
    constant = [lever for lever in levers if probe.is_constant(lever.column)]
    if not constant:
        return {}
    responses = probe.on(made_up_rows([predictor.design], 1))
    return {lever: moves_of(lever, responses, np.ones(1)) for lever in constant}


def _record(result: ExplainResult, estimating: Estimating, moves: dict[Lever, Moves], spec: Spec) -> None:
    result.effects = estimating.effects(moves)
    if spec.questions.pairwise:
        result.pairs = estimating.pairs(*moves.values())


def _without_rows(
    result: ExplainResult, predictor: GroupedPredictor, probe: Probe, levers: list[Lever], spec: Spec
) -> None:
    design, solution, level = predictor.design, predictor.first.solution, spec.inference.level
    if len(predictor.columns()) == 1 and levers and (levers[0].levels or levers[0].span):
        at = curve_points(np.linspace(*levers[0].span, 10_000), np.ones(10_000)) if levers[0].span else []
        responses = probe.on(made_up_rows([design], 1))
        result.curves = Estimating(probe, predictor.classes, level).curves(
            levers[0], responses, np.ones(1), at
        )
    moves = {}
    if isinstance(probe, LinearProbe) and isinstance(solution, Coefficients) and solution.outputs == 1:
        probe = LinearProbe(design, solution, on_link_scale=True)
        moves = _constant_moves(probe, levers, predictor)
    if not moves and (spec.questions.pairwise or not result.curves):
        raise UsageError(
            "This model's effects depend on the rows that they are averaged over. Name a file of some, "
            "such as the one that it was fitted to."
        )
    if moves:
        assert isinstance(solution, Coefficients)
        result.scale = _quantile_of(solution.equations(design).left_sides[0], predictor.quantile)
        _record(result, Estimating(probe, (), level), moves, spec)
    wanted = [] if spec.questions.pairwise else ["importances"]
    if others := list(dict.fromkeys(quoted(lever.column) for lever in levers if lever not in moves)):
        wanted.append(f"the {agreeing(len(others), 'effect', 'effects')} of {listed(others, 4)}")
    if result.scale != _scale(predictor):
        wanted.append(f"effects on {_scale(predictor)} itself")
    if wanted:
        result.notices.append(Notice("needs-rows", f"Name a file of rows for {' and for '.join(wanted)}."))


def _sample_size(predictor: GroupedPredictor, probe: Probe) -> int:
    design, solution = predictor.design, predictor.first.solution
    size = _MOST_SAMPLED_CELLS // len(design.names) // (1 if probe.is_exact else len(design.needed_columns))
    if isinstance(solution, Points):
        size = min(size * 10, _MOST_DISTANCES // (len(solution.points) * len(design.needed_columns)), 4000)
    return max(_FEWEST_SAMPLED, min(size, _MOST_SAMPLED))


def _note_weights(result: ExplainResult, design: Design, table: InputTable) -> None:
    """Name the weights and frequencies that the rows have, and those that they lack."""
    variables = [
        v for v in (design.weights, design.frequency) if v and v.columns
    ]  # a constant weighs nothing
    present = [variable.name for variable in variables if columns_if_present(variable, table)]
    result.weights = " and ".join(present) or None
    if absent := [quoted(variable.name) for variable in variables if variable.name not in present]:
        message = (
            f"The model was weighted by {' and '.join(absent)}, which these rows lack, so the averages take "
            "that as 1 in every row. Add it to weight them as the fit was."
        )
        result.notices.append(Notice("unweighted", message))


def _on_rows(
    result: ExplainResult,
    predictor: GroupedPredictor,
    probe: Probe,
    levers: list[Lever],
    table: InputTable,
    spec: Spec,
    effects_only: bool,
) -> None:
    design, lenient, size = predictor.design, predictor.as_in_validation(), _sample_size(predictor, probe)
    extras = [
        name
        for v in (design.target, design.weights, design.frequency)
        for name in columns_if_present(v, table)
    ]
    moves = {
        lever: replace(own, others=0) for lever, own in _constant_moves(probe, levers, predictor).items()
    }
    too_many = [lever for lever in levers if lever not in moves and len(lever.levels or ()) > _MOST_LEVELS]
    varying = [lever for lever in levers if lever not in moves and lever not in too_many]

    def moved(block: Block, weights: Array) -> dict[Lever, Moves]:
        by_lever = {
            lever: Moves({}, others=lever.others_in(block)) for lever in moves if lever.span == (0, 1)
        }
        if varying:
            responses = probe.on(block)
            by_lever |= {lever: moves_of(lever, responses, weights) for lever in varying}
        return by_lever

    def look(block: Block) -> tuple[Tally, int, Sample, dict[Lever, Moves] | None]:
        block, tally = counted_rows(lenient, block)
        repeats = design.repeats(block)
        count = len(block) if repeats is None else int(repeats.sum())
        sample = Sample.of(block, design.row_weights(block), size, spec.validation.seed)
        is_probed = probe.is_exact and len(block) > 0
        return tally, count, sample, moved(block, weights_of(design, block)) if is_probed else None

    rows = ParsedRows(table.scan(predictor.columns(extras), decided=False), lambda block: block, keep=False)
    if (found := rows.reduce(look, design.maker.entries_per_row // 2)) is None:
        raise DataError(f"{table.name} has no rows.")
    tally, result.n, sample, streamed = found
    result.notices = [*table.notices(rows.tally), *failure_notices(tally, "Left out"), *fill_notices(tally)]
    if not result.n:
        which = " with a weight above 0" if design.weights or design.frequency else ""
        raise DataError(result.notices[-1].message if result.notices else f"{table.name} has no rows{which}.")
    _note_weights(result, design, table)
    block, weights = sample.first(size)
    few, few_weights = sample.first(max(size // _CURVE_SHARE, _FEWEST_SAMPLED))
    usable = tally.rows - tally.failed
    result.sampled = len(block) if len(block) < usable else None
    if not probe.is_exact:
        streamed = moved(few, few_weights)
        result.effects_sampled = len(few) < usable
    moves = combine(moves, streamed)
    estimating = Estimating(probe, predictor.classes, spec.inference.level)
    if not spec.questions.pairwise and not effects_only:
        _rank(result, lenient, probe, block, weights, size, spec.validation.seed)
    places = {item.column: place for place, item in enumerate(result.importance)}
    ranked = sorted(
        (lever for lever in levers if lever in moves), key=lambda lever: places.get(lever.column, 0)
    )
    _record(result, estimating, {lever: moves[lever] for lever in ranked}, spec)
    responses = probe.on(few)
    drawn = [
        lever for lever in ranked if lever.name == lever.column and len(lever.levels or ()) <= _MOST_LEVELS
    ]
    for lever in progress.track(drawn[: 0 if effects_only else _MOST_CURVES], "Tracing curves"):
        at = [] if lever.levels else curve_points(block[lever.column], weights)
        result.curves += estimating.curves(lever, responses, few_weights, at)
    result.curves_sampled = len(few) if len(few) < usable else None
    if too_many:
        names = listed((quoted(lever.column) for lever in too_many), 4)
        message = f"No effects for {names}, of over {_MOST_LEVELS} levels. regcli show has the coefficients."
        result.notices.append(Notice("many-levels", message))


def _rank(
    result: ExplainResult,
    predictor: GroupedPredictor,
    probe: Probe,
    block: Block,
    weights: Array,
    effort: int,
    seed: int,
) -> None:
    design = predictor.design
    has_target = set(design.target.columns) <= block.positions.keys()
    y = (
        predictor.target_of(derive(block, [design.target]), Tally())
        if has_target
        else np.full(len(block), np.nan)
    )
    known = ~np.isnan(y)
    if known.sum() < 2:
        message = f"Importances need rows that have {listed(map(quoted, design.target.columns))}."
        result.notices.append(Notice("needs-target", message))
        return
    result.metric = "log_loss" if predictor.classes else "pinball" if predictor.quantile else "rmse"
    judge = Judge(result.metric, y[known], weights[known], predictor.quantile)
    columns = [column.name for column in predictor.columns() if column.name not in design.absorbed_columns]
    result.error, result.importance = importances(probe, block.take(known), judge, columns, effort, seed)
