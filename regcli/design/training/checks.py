"""Signs that the data will mislead a fit. Each is rare in ordinary data, and is judged from the sample."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import compress

import numpy as np

from regcli.core.options.registry import Trait, method_of
from regcli.core.report import Notice
from regcli.core.text import listed, quoted, shell_list
from regcli.design.training.training import Training
from regcli.numerics.arrays import Array
from regcli.numerics.tolerances import ROUNDING, TINY, TRACE_OF_RIDGE
from regcli.tables.block import Block
from regcli.tables.expression import typed_name

_FEWEST_ROWS_TO_JUDGE = 20
_MANY_LEVELS = 100
_IDENTIFIER = re.compile(r"(?i:(^|[ _.-])(p?id|uid|key|no\.?|serial|zip|code))$|[a-z](Id|ID)$")
_NEAR_COPY_CORRELATION = 0.99995
_LEAK_RESIDUAL = 1e-5
"""Features give the target away if their residuals have less than this share of its length."""
_LEAK_COEFFICIENT = 1e-4
"""A feature takes part in that if its standardised coefficient is larger than this."""


def data_notices(training: Training, shuffles: bool) -> list[Notice]:
    """`shuffles` says whether rows will be held out."""
    names, values = _complete_numeric_columns(training)
    notices = [
        *_level_notices(training),
        *_constant_target_notices(training),
        *_leak_notices(training, names, values),
        *_date_notices(training, shuffles),
    ]
    if len(training.profile.sample) >= _FEWEST_ROWS_TO_JUDGE and not training.spec.columns.frequency:
        notices += _identifier_notices(training, names, values)
        if shuffles:
            notices += _rising_notices(training, names, values)
    return notices


def _complete_numeric_columns(training: Training) -> tuple[list[str], Array]:
    """Return the plain numeric features that have no gap in the sample, and their (features, rows)."""
    features = training.roles.features.values()
    names = [variable.name for variable in features if variable.levels is None and not variable.expression]
    values = training.profile.sample.columns(names)
    is_complete = ~np.isnan(values.sum(axis=1))
    return list(compress(names, is_complete)), values[is_complete]


def _level_notices(training: Training) -> Iterator[Notice]:
    roles = training.roles
    for name, levels in training.profile.levels.items():
        if twins := _spelt_alike(levels):
            yield Notice(
                "label-case",
                f"In {quoted(name)}, {' and '.join(map(quoted, twins[:3]))} differ only by case, width or "
                "a final stop, and count as separate levels.",
            )
        if name not in roles.features:
            continue
        if len(levels) >= _MANY_LEVELS and _could_absorb(training):
            way = f"--formula '{typed_name(roles.target.name)} ~ ... | {typed_name(name)}'"
            yield Notice(
                "many-levels", f"{quoted(name)} has {len(levels):,} levels. To absorb them, use {way}"
            )
        if len(levels) == 1:
            yield Notice("constant", f"{quoted(name)} has one level, so it explains nothing.")


def _spelt_alike(levels: Iterable[str]) -> list[str]:
    """Find the first set of levels that differ only by case, width or a final stop."""
    levels = list(levels)
    bare_levels = [unicodedata.normalize("NFKC", level).casefold().rstrip(".,;") for level in levels]
    if len(set(bare_levels)) == len(levels):
        return []
    spellings = defaultdict(list)
    for level, bare_level in sorted(zip(levels, bare_levels, strict=True)):
        spellings[bare_level].append(level)
    return next((group for group in spellings.values() if len(group) > 1), [])


def _could_absorb(training: Training) -> bool:
    spec = training.spec
    return spec.command == "fit" and method_of(spec).has(Trait.ABSORBS) and not training.roles.classifies


def _constant_target_notices(training: Training) -> Iterator[Notice]:
    if training.roles.classifies:
        return
    name = training.roles.target.name
    profile = training.profile
    position = profile.names.index(name)
    if np.isclose(profile.low[position], profile.high[position], rtol=2 * ROUNDING, atol=0):
        yield Notice("constant", f"The target {quoted(name)} is constant, so there is nothing to explain.")


def _leak_notices(training: Training, names: list[str], values: Array) -> Iterator[Notice]:
    """Point out features that give the target away, where there are others that could be used instead."""
    roles = training.roles
    sample = training.profile.sample
    y = sample[roles.target.name]
    if len(sample) < _FEWEST_ROWS_TO_JUDGE or len(roles.features) < 2 or np.ptp(y) == 0:
        return
    categories = (variable.name for variable in roles.features.values() if variable.levels is not None)
    category = next((name for name in categories if _determines(sample[name], y)), None)
    culprits = _leaking_numbers(names, values, y) if category is None else [category]
    if not culprits:
        return
    verb = "gives" if len(culprits) == 1 else "together give"
    advice = (
        f"add --exclude {shell_list(culprits)}" if len(culprits) <= 8 else "leave them out with --exclude"
    )
    yield Notice(
        "leak",
        f"{listed(map(quoted, culprits), 5)} {verb} {quoted(roles.target.name)} away. "
        f"Unless known before the target is, {advice}",
    )


def _determines(codes: Array, y: Array) -> bool:
    """Whether each level has one value of the target, and the levels are too few for that to be chance."""
    levels = len(np.unique(codes))
    if not 1 < levels < len(y) / 4:
        return False
    pairs = np.unique(codes + 1j * y)  # a complex number holds a pair
    return len(pairs) == levels


def _leaking_numbers(names: list[str], values: Array, y: Array) -> list[str]:
    """Find one feature that all but copies the target, or else several that give it exactly."""
    if not names:
        return []
    y = y - y.mean()
    y /= np.linalg.norm(y)
    x = values - values.mean(axis=1, keepdims=True)
    x /= np.maximum(np.linalg.norm(x, axis=1, keepdims=True), TINY)
    correlations = x @ y
    strongest = np.abs(correlations).argmax()
    if abs(correlations[strongest]) > _NEAR_COPY_CORRELATION:
        return [names[strongest]]
    if len(y) <= 2 * len(names) + 10:  # so few rows could be fitted exactly by chance
        return []
    coefficients = np.linalg.solve(x @ x.T + TRACE_OF_RIDGE * np.eye(len(x)), correlations)
    if np.linalg.norm(y - coefficients @ x) < _LEAK_RESIDUAL:
        return list(compress(names, np.abs(coefficients) > _LEAK_COEFFICIENT))
    return []


def _splits_at_random_by_default(training: Training) -> bool:
    return not (training.spec.validation.split or training.split.ordered or training.split.group)


def _date_notices(training: Training, shuffles: bool) -> Iterator[Notice]:
    """Point out dates that were not followed, such as those of a panel that is sorted by something else."""
    names = training.roles.dates
    if not names:
        return
    dates = listed(map(quoted, names), 3)
    advice = f"add --order-by {shell_list(names[:1])}"
    if training.spec.inference.se == "hac" and len(names) > 1:
        yield Notice("ordered", f"--se hac follows the file's order. To follow one of {dates}, {advice}")
    elif shuffles and _splits_at_random_by_default(training):
        message = f"The rows are held out at random, despite the dates in {dates}, which flatters a forecast."
        yield Notice("ordered", f"{message} To split by time, {advice}")


def _rising_notices(training: Training, names: list[str], values: Array) -> Iterator[Notice]:
    """Point out a feature that never falls, since the rows may be in time order."""
    if training.split.kind not in ("kfold", "holdout") or not _splits_at_random_by_default(training):
        return
    for name, steps in zip(names, np.diff(values, axis=1), strict=True):
        if (steps >= 0).all() and steps.any():
            advice = "If the rows are in time order, use --split time."
            yield Notice("ordered", f"{quoted(name)} only rises down the file. {advice}")
            return


def _identifier_notices(training: Training, names: list[str], values: Array) -> Iterator[Notice]:
    """Point out counters and identifiers among the features, unless the user chose those."""
    asked = training.spec.columns
    if asked.features or asked.formula or len(training.roles.features) < 2:
        return
    sample = training.profile.sample
    are_whole = (values == np.round(values)).all(axis=1)
    flagged = [names[i] for i in np.flatnonzero(are_whole) if _is_identifier(names[i], values[i], sample)]
    if not flagged:
        return
    if len(flagged) == 1:
        what = "looks like a counter or an identifier"
    else:
        what = "look like counters or identifiers"
    advice = f"If so, add --exclude {shell_list(flagged)}"
    yield Notice("identifier", f"{listed(map(quoted, flagged))} {what}. {advice}")


def _is_identifier(name: str, column: Array, sample: Block) -> bool:
    """Whether whole numbers count the lines or the rows, or are named as a key is and seldom repeat."""
    for counter in (sample.lines, sample.index):
        if np.ptp(column - counter) == 0 and abs(column[0] - counter[0]) <= 2:
            return True
    return bool(_IDENTIFIER.search(name)) and len(np.unique(column)) > len(column) / 2
