"""A model's effects, importances and curves, averaged over the rows of a table in one pass.

A smooth model's effects are summed over every row. All else rests on a sample, which the same pass draws.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from regcli.analysis.questions.effects import DeltaMethod, curve_points
from regcli.analysis.questions.importance import Scorer, importances
from regcli.analysis.questions.levers import MOST_LEVELS, Lever, Moves, constant_moves, moves_of
from regcli.analysis.questions.responses import Probe
from regcli.analysis.questions.sample import counted_rows, weights_of
from regcli.analysis.results.questions import ExplainResult, Importance, ResponseCurve
from regcli.analysis.row_notices import failure_notices, fill_notices
from regcli.analysis.scoring import columns_if_present
from regcli.core import progress
from regcli.core.errors import DataError
from regcli.core.options.spec import Spec
from regcli.core.report import Notice
from regcli.core.text import listed, quoted
from regcli.design.design import Design
from regcli.design.sampling import Sample
from regcli.design.training.rows import ParsedRows
from regcli.design.variables import derive
from regcli.fitted.groups import GroupedPredictor
from regcli.fitted.tally import Tally
from regcli.models.local.points import Points
from regcli.numerics.arrays import Array
from regcli.numerics.parallel import Mergeable, combine
from regcli.tables.block import Block
from regcli.tables.table import InputTable

_MOST_CURVES = 30
_FEWEST_SAMPLED = 200
_MOST_SAMPLED = 20_000
_MOST_SAMPLED_CELLS = 4_000_000
_MOST_SAMPLED_BY_DISTANCE = 4000
_MOST_DISTANCES = 400_000_000
_CURVE_SHARE = 4
"""A curve has many points, so it takes only one in so many of a full sample's rows."""


@dataclass(frozen=True)
class _Sums(Mergeable):
    """What the pass learns from some rows."""

    tally: Tally
    observations: int
    sample: Sample
    moves: dict[Lever, Moves] | None
    """The moves of a model that is probed on every row. Any other has None."""


@dataclass(frozen=True)
class _Ranking:
    """The columns in order of importance. It is empty if they were not asked for, or cannot be had."""

    metric: str | None = None
    error: float = np.nan
    importances: list[Importance] = field(default_factory=list)
    notices: list[Notice] = field(default_factory=list)

    def ordered(self, levers: Sequence[Lever]) -> list[Lever]:
        places = {importance.column: place for place, importance in enumerate(self.importances)}
        return sorted(levers, key=lambda lever: places.get(lever.column, 0))


class Averaging:
    def __init__(
        self, predictor: GroupedPredictor, probe: Probe, levers: list[Lever], spec: Spec, effects_only: bool
    ) -> None:
        self._predictor = predictor
        self._lenient_predictor = predictor.as_in_validation()
        self._design = predictor.design
        self._probe = probe
        self._levers = levers
        self._is_pairwise = bool(spec.questions.pairwise)
        self._effects_only = effects_only
        self._seed = spec.validation.seed
        self._delta_method = DeltaMethod(probe, predictor.classes, spec.inference.level)
        # Only real rows may show that a number is not binary, so the made-up row's count is dropped.
        self._constant_moves = {
            lever: replace(moves, non_binary_rows=0)
            for lever, moves in constant_moves(probe, levers, self._design).items()
        }
        varying = [lever for lever in levers if lever not in self._constant_moves]
        self._varying = [lever for lever in varying if not lever.has_too_many_levels]
        self._skipped = [lever for lever in varying if lever.has_too_many_levels]

    def explain(self, heading: ExplainResult, table: InputTable) -> ExplainResult:
        """Complete a result that so far only names the model."""
        sums, reading_notices = self._read(table)
        usable_rows = sums.tally.rows - sums.tally.failed
        sample, weights = sums.sample.first(self._sample_size)
        small_sample, small_weights = sums.sample.first(
            max(self._sample_size // _CURVE_SHARE, _FEWEST_SAMPLED)
        )
        is_exact = self._probe.is_exact
        row_moves = sums.moves if is_exact else self._moves_in(small_sample, small_weights)
        moves: dict[Lever, Moves] = combine(self._constant_moves, row_moves)
        ranking = _Ranking() if self._is_pairwise or self._effects_only else self._rank(sample, weights)
        levers = ranking.ordered([lever for lever in self._levers if lever in moves])
        weight_names, weight_notices = _weights_in(table, self._design)
        return replace(
            heading,
            n=sums.observations,
            weights=weight_names,
            sampled=len(sample) if len(sample) < usable_rows else None,
            curves_sampled=len(small_sample) if len(small_sample) < usable_rows else None,
            effects_sampled=not is_exact and len(small_sample) < usable_rows,
            metric=ranking.metric,
            error=ranking.error,
            importance=ranking.importances,
            effects=self._delta_method.effects({lever: moves[lever] for lever in levers}),
            pairs=self._delta_method.pairs(moves[levers[0]]) if self._is_pairwise else None,
            curves=self._curves(levers, sample, weights, small_sample, small_weights),
            notices=[*reading_notices, *weight_notices, *ranking.notices, *self._skipped_notices()],
        )

    @cached_property
    def _sample_size(self) -> int:
        """As many rows as can be predicted again for every column in a moment."""
        columns = len(self._design.needed_columns)
        size = _MOST_SAMPLED_CELLS // len(self._design.names)
        if not self._probe.is_exact:
            size //= columns
        solution = self._predictor.first.solution
        if isinstance(solution, Points):
            affordable = _MOST_DISTANCES // (len(solution.points) * columns)
            size = min(size * 10, affordable, _MOST_SAMPLED_BY_DISTANCE)
        return max(_FEWEST_SAMPLED, min(size, _MOST_SAMPLED))

    def _read(self, table: InputTable) -> tuple[_Sums, list[Notice]]:
        """Make the one pass, and tell which rows it left out or filled in."""
        design = self._design
        optional = (design.target, design.weights, design.frequency)
        extras = [name for variable in optional for name in columns_if_present(variable, table)]
        scan = table.scan(self._predictor.columns(extras), decided=False)
        rows = ParsedRows(scan, lambda block: block, keep=False)
        sums: _Sums | None = rows.reduce(self._sums_of, design.maker.entries_per_row // 2)
        if sums is None:
            raise DataError(f"{table.name} has no rows.")
        tally = sums.tally
        notices = [*table.notices(rows.tally), *failure_notices(tally, "Left out"), *fill_notices(tally)]
        if not sums.observations:
            which = " with a weight above 0" if design.weights or design.frequency else ""
            raise DataError(notices[-1].message if notices else f"{table.name} has no rows{which}.")
        return sums, notices

    def _sums_of(self, block: Block) -> _Sums:
        design = self._design
        block, tally = counted_rows(self._lenient_predictor, block)
        repeats = design.repeats(block)
        observations = len(block) if repeats is None else int(repeats.sum())
        sample = Sample.of(block, design.row_weights(block), self._sample_size, self._seed)
        moves = None
        if self._probe.is_exact and len(block):
            moves = self._moves_in(block, weights_of(design, block))
        return _Sums(tally, observations, sample, moves)

    def _moves_in(self, block: Block, weights: Array) -> dict[Lever, Moves]:
        """Move the levers in some rows. A constant effect needs of them only whether its column is binary."""
        moves = {
            lever: Moves({}, non_binary_rows=lever.non_binary_rows(block))
            for lever in self._constant_moves
            if lever.may_be_binary
        }
        if self._varying:
            responses = self._probe.on(block)
            moves |= {lever: moves_of(lever, responses, weights) for lever in self._varying}
        return moves

    def _rank(self, sample: Block, weights: Array) -> _Ranking:
        """Rank the columns by permutation importance, on the sampled rows that have a target."""
        predictor = self._lenient_predictor
        design = predictor.design
        y = np.full(len(sample), np.nan)
        if set(design.target.columns) <= sample.positions.keys():
            y = predictor.target_of(derive(sample, [design.target]), Tally())
        is_known = ~np.isnan(y)
        if np.count_nonzero(is_known) < 2:
            message = f"Importances need rows that have {listed(map(quoted, design.target.columns))}."
            return _Ranking(notices=[Notice("needs-target", message)])
        scorer = Scorer(_metric_of(predictor), y[is_known], weights[is_known], predictor.quantile)
        names = [column.name for column in predictor.columns() if column.name not in design.absorbed_columns]
        error, ranked = importances(
            self._probe, sample.take(is_known), scorer, names, self._sample_size, self._seed
        )
        return _Ranking(scorer.metric, error, ranked)

    def _curves(
        self, levers: list[Lever], sample: Block, weights: Array, small_sample: Block, small_weights: Array
    ) -> list[ResponseCurve]:
        """Trace the first levers' curves. The sample places their points, and the small one is averaged."""
        if self._effects_only:
            return []
        responses = self._probe.on(small_sample)
        traced = [lever for lever in levers if not lever.is_comparison and not lever.has_too_many_levels]
        curves = []
        for lever in progress.track(traced[:_MOST_CURVES], "Tracing curves"):
            at = [] if lever.levels else curve_points(sample[lever.column], weights)
            curves += self._delta_method.curves(lever, responses, small_weights, at)
        return curves

    def _skipped_notices(self) -> list[Notice]:
        if not self._skipped:
            return []
        names = listed((quoted(lever.column) for lever in self._skipped), 4)
        message = f"No effects for {names}, of over {MOST_LEVELS} levels. regcli show has the coefficients."
        return [Notice("many-levels", message)]


def _metric_of(predictor: GroupedPredictor) -> str:
    if predictor.classes:
        return "log_loss"
    return "pinball" if predictor.quantile else "rmse"


def _weights_in(table: InputTable, design: Design) -> tuple[str | None, list[Notice]]:
    """Name the model's weights and frequencies that the table has, and warn of those that it lacks."""
    present = []
    absent = []
    for variable in (design.weights, design.frequency):
        if not variable or not variable.columns:  # a constant weighs nothing
            continue
        if columns_if_present(variable, table):
            present.append(variable.name)
        else:
            absent.append(quoted(variable.name))
    names = " and ".join(present) or None
    if not absent:
        return names, []
    message = (
        f"The model was weighted by {' and '.join(absent)}, which these rows lack, so the averages take "
        "that as 1 in every row. Add it to weight them as the fit was."
    )
    return names, [Notice("unweighted", message)]
