"""The columns that steer a fit, as weights and clusters do, and so are no features unless they are named."""

import re
from collections.abc import Collection, Mapping, Sequence

from regcli.core.errors import UsageError
from regcli.core.options.spec import Spec, flag_of
from regcli.core.report import Expression, Notice
from regcli.core.text import find_name, listed, match_name, match_names, quoted, shell_list
from regcli.tables.expression import columns_in
from regcli.tables.meaning import ExpressionReader
from regcli.tables.syntax import MalformedError, parse

_COMPUTED_ROLES = {"weights": "1/sd^2", "frequency": "wins + losses"}
"""Each of these takes arithmetic, such as its example."""
_LABEL_ROLES = ("by", "strata", "group", "fold_column")
CLUSTER_ROLES = ("cluster", "second cluster")
_ARITHMETIC = re.compile(r"[-+*/^(`%<>=&|!]")


def steering_of(spec: Spec, names: Sequence[str]) -> dict[str, Expression]:
    """Find the expression that each option steers by."""
    steering: dict[str, Expression] = {}
    for option in _COMPUTED_ROLES:
        if spec.value(option):
            steering[option] = _computed(option, spec.value(option), names)
    for option in ("order_by", *_LABEL_ROLES):
        if spec.value(option):
            column = ["column", match_name(spec.value(option), names)]
            steering[option] = ["C", column] if option in _LABEL_ROLES else column
    clusters = match_names([spec.inference.cluster], names) if spec.inference.cluster else []
    if len(clusters) > len(CLUSTER_ROLES):
        raise UsageError("--cluster takes one column, or two.")
    for role, name in zip(CLUSTER_ROLES, clusters, strict=False):
        steering[role] = ["column", name]
    if spec.columns.exposure:
        steering["exposure"] = ["log", ["column", match_name(spec.columns.exposure, names)]]
    return steering


def _computed(option: str, text: str, names: Sequence[str]) -> Expression:
    if find_name(text, names) or not _ARITHMETIC.search(text):
        return ["column", match_name(text, names)]
    try:
        return ExpressionReader(names).read(parse(text, names))
    except MalformedError as cause:
        example = _COMPUTED_ROLES[option]
        raise UsageError(
            f"{flag_of(option)} {quoted(text)} is no column, nor arithmetic such as {example}. {cause}"
        ) from None


def flags_by_column(steering: Mapping[str, Expression]) -> dict[str, str]:
    """Map each column that steers to the flag that names it."""
    return {
        name: flag_of("cluster" if role in CLUSTER_ROLES else role)
        for role, expression in steering.items()
        for name in columns_in(expression)
    }


def left_out_notices(steering: Mapping[str, Expression], settled: Collection[str]) -> list[Notice]:
    """Say which columns the default features lack because they steer.

    The `settled` columns are not in question: the user has named or excluded them, or they are the target.
    """
    _refuse_unsettled_weights(steering.get("weights"), settled)
    # Within a group of --by, its column is constant, so no feature is lost.
    flags = flags_by_column({role: expression for role, expression in steering.items() if role != "by"})
    left_out = {name: flag for name, flag in flags.items() if name not in settled}
    if not left_out:
        return []
    columns = listed(f"{quoted(name)} ({flag})" for name, flag in left_out.items())
    message = f"Not among the features: {columns}."
    if set(left_out.values()) != {flag_of("frequency")}:
        message += " Name a column in -x to use it as both."
    return [Notice("steering", message)]


def _refuse_unsettled_weights(weights: Expression | None, settled: Collection[str]) -> None:
    """Computed weights, such as 1/x^2, are often made from a feature, so the user must say."""
    if not weights or weights[0] == "column":
        return
    for name in columns_in(weights):
        if name not in settled:
            raise UsageError(
                f"{quoted(name)} is part of --weights, and may or may not be a feature too. "
                f"Name the features with -x or in the formula, or add --exclude {shell_list([name])}"
            )
