"""The request of `fit --like`: a saved model's options, under those that are typed."""

import re
from collections.abc import Mapping
from typing import Any

from regcli.core.errors import UsageError
from regcli.core.options.registry import METHODS
from regcli.core.options.request import Lists, like_saved, names_its_columns
from regcli.core.options.spec import TUNABLE, Precedent, ReadingLike, Spec, public_name
from regcli.core.options.values import texts
from regcli.core.report import Json
from regcli.core.text import find_name, quoted
from regcli.design.design import Design
from regcli.fitted.model import FittedModel
from regcli.tables.expression import TOKEN, names_in, split_at, typed_name

_OF_THE_OLD_ROWS = ("where", "ignore_lines", "scheduler")
_OF_THE_OLD_FILE = ("sep", "decimal", "encoding", "skip_rows", "no_header", "date_format", "sheet")
"""A new file may show its own. It cannot show what --na marks, so that is kept like any other option."""


def request_like(model: FittedModel, options: Mapping[str, Any]) -> tuple[Spec, Lists]:
    """The same model, but for the typed `options`. What was tuned is tuned again."""
    typed = {name: value for name, value in options.items() if value is not None and value is not False}
    saved = _reusable_options(model, typed)
    reading = {name: saved.pop(name) for name in _OF_THE_OLD_FILE if name in saved}
    fallbacks = {name: value for name, value in reading.items() if name not in typed}
    spec, lists = _with_saved_text(model, saved, typed) or _with_saved_columns(model, saved, typed)
    if fallbacks:
        columns = [column.name for column in model.predictor.design.trimmed().inputs]
        spec = spec.changed(reading=ReadingLike(**vars(spec.reading), saved=fallbacks, columns=columns))
    return spec, lists


def _reusable_options(model: FittedModel, typed: Mapping[str, Any]) -> Json:
    tuning = (model.result.groups or [model.result])[0].tuning
    tuned = [name for name in TUNABLE if tuning and public_name(name) in tuning.tuned]
    saved = {name: value for name, value in model.options.items() if name not in (*_OF_THE_OLD_ROWS, *tuned)}
    design = model.predictor.design
    chosen = " ".join([*texts(typed.get("features") or ()), *texts(typed.get("formula") or ())])
    gone = [*_excluded(typed), typed.get("target")]
    references = {pair.partition("=")[0]: pair for pair in saved.pop("reference", ())}
    if kept := [
        pair for name, pair in references.items() if name not in gone and (not chosen or name in chosen)
    ]:
        saved["reference"] = kept
    if target := _new_target(design, typed):
        weighed_by_target = design.weights and set(design.weights.columns) & set(design.target.columns)
        if weighed_by_target and "weights" in saved and "weights" not in typed:
            raise UsageError(
                f"The model's --weights are made of its target, {quoted(design.target.name)}. "
                f"Give --weights for {quoted(target)} too, or --weights '' for none."
            )
        if labels := saved.get("categorical"):
            names = ",".join(labels).split(",")
            saved["categorical"] = [
                target if find_name(name, design.target.columns) else name for name in names
            ]
    return saved


def _excluded(typed: Mapping[str, Any]) -> list[str]:
    return ",".join(texts(typed.get("exclude") or ())).split(",")


def _new_target(design: Design, typed: Mapping[str, Any]) -> str | None:
    """The typed target, if it is not the model's."""
    target = str(typed.get("target", ""))
    if not target or find_name(target, [design.target.name]) or design.target.columns == [target]:
        return None
    return target


def _feature_columns(design: Design) -> list[str]:
    return list(dict.fromkeys(name for variable in design.features for name in variable.columns))


def _with_saved_text(model: FittedModel, saved: Json, typed: Mapping[str, Any]) -> tuple[Spec, Lists] | None:
    """The request with the model's formula or curve; None if it has neither, or what is typed replaces it."""
    design = model.predictor.design
    option = "formula" if "formula" in saved else "curve"
    if (
        "~" not in saved.get(option, "")
        or typed.keys() & {option, "formula", "curve"}
        or typed.get("features")
    ):
        return None
    if used := set(_excluded(typed)) & set(design.needed_columns):
        raise UsageError(
            f"The model's {option} uses {quoted(min(used))}. To leave it out, give a new --{option}."
        )
    if target := _new_target(design, typed):
        saved = saved | {option: _retargeted(saved[option], option, design, target)}
    spec, lists = like_saved(saved, {name: value for name, value in typed.items() if name != "target"})
    if not names_its_columns(spec):  # the typed method takes no curve
        return None
    return spec.changed(precedent=_precedent(design, saved.get("curve"))), lists


def _precedent(design: Design, curve: str | None) -> Precedent:
    if curve is None:  # a dot stands for columns as they are
        uncomputed = (v for v in design.features if v.expression is None or v.expression[0] == "C")
        return Precedent([variable.columns[0] for variable in uncomputed], parameters=())
    columns = _feature_columns(design)
    names = [token[2] for token in TOKEN.finditer(split_at(curve, "~")[1]) if token[2]]
    return Precedent(columns, [name for name in names if name not in (*columns, "pi")])


def _retargeted(formula: str, option: str, design: Design, target: str) -> str:
    """The formula or curve with another column on its left, under the same transform."""
    left, *rest = split_at(formula, "~")
    right = "~".join(rest)
    if len(design.target.columns) > 1:
        raise UsageError(
            f"The model's target, {left.strip()}, is made of several columns, so -y cannot take its place. "
            f"Give a new --{option}."
        )
    names = names_in(right)
    if target in names or (option == "formula" and find_name(target, list(dict.fromkeys(names)))):
        raise UsageError(
            f"The model's {option} uses {quoted(target)}, so it cannot be the target. Give a new --{option}."
        )

    def renamed(token: re.Match[str]) -> str:
        is_old_target = not token[3] and find_name(token[1] or token[2], design.target.columns)
        return typed_name(target) if is_old_target else token[0]

    return f"{TOKEN.sub(renamed, left)}~{right}"


def _with_saved_columns(model: FittedModel, saved: Json, typed: Mapping[str, Any]) -> tuple[Spec, Lists]:
    """The request with the model's columns named, since the new rows may have others."""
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
    is_computed = design.target.expression is not None and design.target.expression[0] != "C"
    return is_computed or len(split_at(formula, "|")) > 1 or re.search(r"\boffset\s*\(", formula) is not None
