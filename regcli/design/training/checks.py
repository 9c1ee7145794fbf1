"""Signs that the data will mislead a fit. Each is rare in ordinary data, and judged from the sample."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from regcli.core.options.registry import Trait, method_of
from regcli.core.report import Notice
from regcli.core.text import listed, quoted, shell_list
from regcli.design.training.training import Training
from regcli.numerics.arrays import Array
from regcli.numerics.tolerances import ROUNDING, TINY, TRACE_OF_RIDGE
from regcli.tables.expression import typed_name

_IDENTIFIER = re.compile(r"(?i:(^|[ _.-])(p?id|uid|key|no\.?|serial|zip|code))$|[a-z](Id|ID)$")
_EXACT = 1e-5
"""Of the target's length."""
_TAKES_PART = 1e-4
_NEAR_COPY = 0.99995
_MANY_LEVELS = 100


def data_notices(training: Training, shuffles: bool) -> list[Notice]:
    """`shuffles` says whether rows will be held out."""
    roles, sample = training.roles, training.profile.sample
    numeric = [
        name
        for name, variable in roles.features.items()
        if variable.levels is None and not variable.expression
    ]
    values = sample.columns(numeric)
    complete = ~np.isnan(values.sum(axis=1))
    numeric, values = [name for name, whole in zip(numeric, complete, strict=True) if whole], values[complete]
    notices = [*_level_notices(training), *_leak(training, numeric, values)]
    notices += _date_notices(training, shuffles)
    if len(sample) < 20 or training.spec.columns.frequency:
        return notices
    steps = np.diff(values, axis=1)
    rising = [name for name, step in zip(numeric, steps, strict=True) if (step >= 0).all() and step.any()]
    flagged = (
        []
        if training.spec.columns.features or training.spec.columns.formula or len(roles.features) < 2
        else _identifiers(training, numeric, values)
    )
    if flagged:
        what = (
            "looks like a counter or an identifier"
            if len(flagged) == 1
            else "look like counters or identifiers"
        )
        notices.append(
            Notice(
                "identifier",
                f"{listed(map(quoted, flagged))} {what}. If so, add --exclude {shell_list(flagged)}",
            )
        )
    split = training.split
    if (
        shuffles
        and rising
        and not training.spec.validation.split
        and split.kind in ("kfold", "holdout")
        and not (split.ordered or split.group)
    ):
        message = (
            f"{quoted(rising[0])} only rises down the file. If the rows are in time order, use --split time."
        )
        notices.append(Notice("ordered", message))
    return notices


def _date_notices(training: Training, shuffles: bool) -> Iterator[Notice]:
    """Dates that were not followed, such as those of a panel that is sorted by something else first."""
    roles, spec, split = training.roles, training.spec, training.split
    if not roles.dates:
        return
    dates, advice = listed(map(quoted, roles.dates), 3), f"add --order-by {shell_list(roles.dates[:1])}"
    if spec.inference.se == "hac" and len(roles.dates) > 1:
        yield Notice("ordered", f"--se hac follows the file's order. To follow one of {dates}, {advice}")
    elif shuffles and not (spec.validation.split or split.ordered or split.group):
        message = f"The rows are held out at random, despite the dates in {dates}, which flatters a forecast."
        yield Notice("ordered", f"{message} To split by time, {advice}")


def _identifiers(training: Training, names: list[str], values: Array) -> list[str]:
    sample, found = training.profile.sample, []
    for position in np.flatnonzero((values == np.round(values)).all(axis=1)):
        name, column = names[position], values[position]
        counts = any(
            np.ptp(column - rows) == 0 and abs(column[0] - rows[0]) <= 2
            for rows in (sample.lines, sample.index)
        )
        if counts or (_IDENTIFIER.search(name) and len(np.unique(column)) > len(column) / 2):
            found.append(name)
    return found


def _could_absorb(training: Training) -> bool:
    spec, roles = training.spec, training.roles
    return spec.command == "fit" and method_of(spec).has(Trait.ABSORBS) and not roles.classifies


def _level_notices(training: Training) -> Iterator[Notice]:
    roles, profile = training.roles, training.profile
    for name, levels in profile.levels.items():
        spellings = defaultdict(list)
        for level in sorted(levels):
            spellings[unicodedata.normalize("NFKC", level).casefold().rstrip(".,;")].append(level)
        if twins := next((group for group in spellings.values() if len(group) > 1), None):
            message = (
                f"In {quoted(name)}, "
                f"{' and '.join(map(quoted, twins[:3]))} differ only by case, width or a final stop, "
                "and count as separate levels."
            )
            yield Notice("label-case", message)
        if len(levels) >= _MANY_LEVELS and name in roles.features and _could_absorb(training):
            way = f"--formula '{typed_name(roles.target.name)} ~ ... | {typed_name(name)}'"
            yield Notice(
                "many-levels", f"{quoted(name)} has {len(levels):,} levels. To absorb them, use {way}"
            )
        if len(levels) == 1 and name in roles.features:
            yield Notice("constant", f"{quoted(name)} has one level, so it explains nothing.")
    target = profile.names.index(roles.target.name)
    if not roles.classifies and np.isclose(profile.low[target], profile.high[target], 2 * ROUNDING, 0):
        yield Notice(
            "constant", f"The target {quoted(roles.target.name)} is constant, so there is nothing to explain."
        )


def _leak(training: Training, names: list[str], values: Array) -> Iterator[Notice]:
    """A few features that give the target exactly, or one that all but copies it, among others that
    do not.
    """
    roles, sample = training.roles, training.profile.sample
    y, count = sample[roles.target.name], len(sample)
    if count < 20 or len(roles.features) < 2 or np.ptp(y) == 0:
        return
    culprits = [
        name
        for name, v in roles.features.items()
        if v.levels is not None and _same_partition(sample[name], y)
    ][:1]
    if not culprits and names:
        x, y = values - values.mean(axis=1, keepdims=True), (y - y.mean()) / np.linalg.norm(y - y.mean())
        x /= np.maximum(np.linalg.norm(x, axis=1, keepdims=True), TINY)
        correlations = np.abs(x @ y)
        if correlations.max() > _NEAR_COPY:
            culprits = [names[correlations.argmax()]]
        elif count > 2 * len(names) + 10:
            weights = np.linalg.solve(x @ x.T + TRACE_OF_RIDGE * np.eye(len(x)), x @ y)
            if np.linalg.norm(y - weights @ x) < _EXACT:
                culprits = [
                    name for name, weight in zip(names, weights, strict=True) if abs(weight) > _TAKES_PART
                ]
    if culprits:
        subject = f"{listed(map(quoted, culprits), 5)} {'gives' if len(culprits) == 1 else 'together give'}"
        advice = (
            f"add --exclude {shell_list(culprits)}" if len(culprits) <= 8 else "leave them out with --exclude"
        )
        yield Notice(
            "leak", f"{subject} {quoted(roles.target.name)} away. Unless known before the target is, {advice}"
        )


def _same_partition(levels: Array, y: Array) -> bool:
    """Whether each level has one value of the target."""
    distinct = len(np.unique(levels))
    return 1 < distinct < len(y) / 4 and len(np.unique(levels + 1j * y)) == distinct
