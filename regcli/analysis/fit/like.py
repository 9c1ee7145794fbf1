"""The request of `fit --like`: a saved model's options, under those that are typed."""

from collections.abc import Mapping, Sequence
from typing import Any

from regcli.core.errors import UsageError
from regcli.core.options.registry import METHODS
from regcli.core.options.request import Lists, is_given, like_saved
from regcli.core.options.spec import TUNABLE, Precedent, ReadingLike, Spec, names_its_columns, public_name
from regcli.core.options.values import texts
from regcli.core.report import Json
from regcli.core.text import find_name, quoted
from regcli.design.bars import has_bars
from regcli.design.design import Design
from regcli.design.variables import Variable
from regcli.fitted.model import FittedModel
from regcli.tables.expression import typed_name
from regcli.tables.syntax import Call, Name, left_side, names_in, parse, parts_at, walk

_OF_THE_OLD_ROWS = ("where", "ignore_lines", "scheduler")
_OF_THE_OLD_FILE = ("sep", "decimal", "encoding", "skip_rows", "no_header", "date_format", "sheet")
"""A new file may show its own value for these. It cannot show what --na marks, so that is simply kept."""


def request_like(model: FittedModel, options: Mapping[str, Any]) -> tuple[Spec, Lists]:
    """Ask for the same model, but for the typed `options`. What was tuned is tuned again."""
    typed = {name: value for name, value in options.items() if is_given(value)}
    saved = _reusable_options(model, typed)
    fallbacks = {name: saved[name] for name in _OF_THE_OLD_FILE if name in saved and name not in typed}
    saved = {name: value for name, value in saved.items() if name not in _OF_THE_OLD_FILE}
    spec, lists = _with_saved_text(model, saved, typed) or _with_saved_columns(model, saved, typed)
    if fallbacks:
        columns = [column.name for column in model.predictor.design.trimmed().inputs]
        spec = spec.changed(reading=ReadingLike(**vars(spec.reading), saved=fallbacks, columns=columns))
    return spec, lists


def _reusable_options(model: FittedModel, typed: Mapping[str, Any]) -> Json:
    """Return the model's options, less those that were tuned or that were about its rows alone."""
    first_fit = model.result.groups[0] if model.result.groups else model.result
    tuned_names = first_fit.tuning.tuned if first_fit.tuning else []
    dropped = [*_OF_THE_OLD_ROWS, *(name for name in TUNABLE if public_name(name) in tuned_names)]
    saved = {name: value for name, value in model.options.items() if name not in dropped}

    references = _references_in_use(saved.pop("reference", ()), typed)
    if references:
        saved["reference"] = references

    design = model.predictor.design
    target = _new_target(design, typed)
    if target is None:
        return saved
    if "weights" in saved and "weights" not in typed:
        _check_weights_carry_over(design, target)
    if saved.get("categorical"):
        names = ",".join(saved["categorical"]).split(",")
        saved["categorical"] = [target if find_name(name, design.target.columns) else name for name in names]
    return saved


def _references_in_use(references: Sequence[str], typed: Mapping[str, Any]) -> list[str]:
    """Keep the pairs COL=LEVEL whose column can still be a feature."""
    typed_features = " ".join([*texts(typed.get("features") or ()), *texts(typed.get("formula") or ())])
    gone = [*_excluded(typed), typed.get("target")]
    by_column = {pair.partition("=")[0]: pair for pair in references}
    return [
        pair
        for column, pair in by_column.items()
        if column not in gone and (not typed_features or column in typed_features)
    ]


def _check_weights_carry_over(design: Design, new_target: str) -> None:
    if design.weights and set(design.weights.columns) & set(design.target.columns):
        raise UsageError(
            f"The model's --weights are made of its target, {quoted(design.target.name)}. "
            f"Give --weights for {quoted(new_target)} too, or --weights '' for none."
        )


def _excluded(typed: Mapping[str, Any]) -> list[str]:
    return ",".join(texts(typed.get("exclude") or ())).split(",")


def _new_target(design: Design, typed: Mapping[str, Any]) -> str | None:
    """Return the typed target, or None if there is none or it is the model's."""
    target = str(typed.get("target", ""))
    if not target or find_name(target, [design.target.name]) or design.target.columns == [target]:
        return None
    return target


def _feature_columns(design: Design) -> list[str]:
    return list(dict.fromkeys(name for variable in design.features for name in variable.columns))


def _with_saved_text(model: FittedModel, saved: Json, typed: Mapping[str, Any]) -> tuple[Spec, Lists] | None:
    """Make the request with the model's formula or curve.

    Return None if it has neither, or if what is typed replaces it.
    """
    design = model.predictor.design
    option = "formula" if "formula" in saved else "curve"
    is_replaced = "formula" in typed or "curve" in typed or typed.get("features")
    if "~" not in saved.get(option, "") or is_replaced:
        return None
    excluded_but_used = set(_excluded(typed)) & set(design.needed_columns)
    if excluded_but_used:
        column = quoted(min(excluded_but_used))
        raise UsageError(f"The model's {option} uses {column}. To leave it out, give a new --{option}.")
    target = _new_target(design, typed)
    if target:
        saved = saved | {option: _retargeted(saved[option], option, design, target)}
    spec, lists = like_saved(saved, {name: value for name, value in typed.items() if name != "target"})
    if not names_its_columns(spec):  # the typed method takes no curve
        return None
    return spec.changed(precedent=_precedent(design, saved.get("curve"))), lists


def _precedent(design: Design, curve: str | None) -> Precedent:
    if curve is None:  # a dot stands for columns as they are
        plain_columns = [variable.columns[0] for variable in design.features if not _is_computed(variable)]
        return Precedent(plain_columns, parameters=())
    columns = _feature_columns(design)
    _, on_the_right = _names_by_side(curve, design)
    names = [node.name for node in on_the_right if node.is_bare]
    return Precedent(columns, [name for name in names if name not in (*columns, "pi")])


def _names_by_side(text: str, design: Design) -> tuple[list[Name], list[Name]]:
    """Return the names before a formula's or a curve's first ~, and those after it."""
    left, *others = parts_at(parse(text, list(design.columns)), "~")
    return names_in(left), [name for side in others for name in names_in(side)]


def _is_computed(variable: Variable) -> bool:
    """C() only declares a category, and computes nothing."""
    return variable.expression is not None and variable.expression[0] != "C"


def _retargeted(formula: str, option: str, design: Design, target: str) -> str:
    """Rewrite the formula or curve with another column on its left, under the same transform."""
    on_the_left, on_the_right = _names_by_side(formula, design)
    if len(design.target.columns) > 1:
        raise UsageError(
            f"The model's target, {left_side(formula)}, is made of several columns, so -y cannot take "
            f"its place. Give a new --{option}."
        )
    names = [node.name for node in on_the_right]
    if target in names or (option == "formula" and find_name(target, list(dict.fromkeys(names)))):
        raise UsageError(
            f"The model's {option} uses {quoted(target)}, so it cannot be the target. Give a new --{option}."
        )
    for node in reversed(on_the_left):  # from the end, so that the earlier names keep their places
        if find_name(node.name, design.target.columns):
            end = node.token.start + len(node.token.typed)
            formula = formula[: node.token.start] + typed_name(target) + formula[end:]
    return formula


def _with_saved_columns(model: FittedModel, saved: Json, typed: Mapping[str, Any]) -> tuple[Spec, Lists]:
    """Make the request with the model's columns named, since the new rows may have others."""
    design = model.predictor.design
    written = [name for name in ("formula", "curve") if "~" in saved.get(name, "")]
    plain = {name: value for name, value in saved.items() if name not in (*written, "exclude")}
    if typed.get("formula") or "~" in str(typed.get("curve", "")):
        return like_saved({name: plain[name] for name in plain.keys() - {"target", "features"}}, typed)
    if "curve" in written and typed.get("features") and not typed.keys() & {"curve", "method"}:
        raise UsageError("The model's curve names its own columns, so it takes no -x. Give a new --curve.")
    if "formula" in written and "formula" not in typed and _has_more_than_terms(saved["formula"], design):
        raise UsageError(
            f"The model's formula, {quoted(saved['formula'])}, has more than -y and -x can say. "
            "Give a new --formula, or --formula '' to drop it."
        )
    target = _new_target(design, typed) or design.target.columns[0]
    if design.log_target:
        plain["log_target"] = True
    if not design.intercept:
        plain["no_intercept"] = True
    if design.classes and METHODS[model.result.method].target == "any":  # it would take codes for numbers
        plain["categorical"] = [*plain.get("categorical", ()), target]
    features = [name for name in _feature_columns(design) if not find_name(target, [name])]
    return like_saved(plain | {"target": target, "features": features}, typed)


def _has_more_than_terms(formula: str, design: Design) -> bool:
    """Whether it has effects, instruments, an offset or a computed target, which -x would drop unsaid."""
    columns = list(design.columns)
    has_offset = any(
        isinstance(node, Call) and node.function == "offset" for node in walk(parse(formula, columns))
    )
    return has_bars(formula, columns) or has_offset or _is_computed(design.target)
