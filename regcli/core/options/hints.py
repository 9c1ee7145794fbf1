"""What to say about an option or a method that does not exist. A wild guess is worse than none."""

from collections.abc import Sequence

from regcli.core.options.registry import METHODS, SOLVERS
from regcli.core.options.spec import OPTIONS, flag_of, public_name
from regcli.core.text import quoted, suggestion

_OTHER_TOOLS_OPTIONS = {
    "robust": "--se robust for standard errors, or --method huber against outliers",
    "vcov": "--se or --cluster",
    "alpha": "--lambda for a penalty, or --level for intervals",
    "lam": "--lambda",
    "family": "--method",
    "link": "--method",
    "model": "--method",
    "folds": "--k",
    "cv": "--k",
    "lr": "--learning-rate",
    "epochs": "--max-iter",
    "poly": "--degree",
    "response": "--target",
    "drop": "--exclude",
    "ignore": "--exclude",
    "subset": "--where",
    "filter": "--where",
    "delimiter": "--sep",
    "sample-weight": "--weights",
    "fit-intercept": "--no-intercept",
    "random-state": "--seed",
    "offset": "--exposure, or offset() in --formula",
    "absorb": "a bar in --formula, as in 'y ~ x | firm'",
    "fe": "a bar in --formula, as in 'y ~ x | firm'",
}
_OTHER_TOOLS_METHODS = {
    "robust": "Use huber against outliers, or --se robust for standard errors.",
    "loess": "The nearest is lwlr.",
    "lowess": "The nearest is lwlr.",
    "polynomial": "Use --degree.",
    "spline": "Use gam, or s() in --formula.",
    "wls": "Use --weights.",
    "iv": "Write --formula 'y ~ x | d ~ z'.",
    "2sls": "Write --formula 'y ~ x | d ~ z'.",
}


def unknown_option(command: str, typed: str, known: Sequence[str]) -> str:
    """Word the error for an unknown option. `typed` and `known` are flags, or Python's keywords."""
    cause = f"{command} has no option {quoted(typed)}."
    word = public_name(typed.lstrip("-")).replace("_", "-")
    takers = _commands_taking(f"--{word}")
    if takers and command not in takers:
        return f"{cause} It applies to {', '.join(takers)}."
    if word in _OTHER_TOOLS_OPTIONS:
        return f"{cause} Use {_OTHER_TOOLS_OPTIONS[word]}."
    if len(word) <= 1:
        return cause
    return cause + suggestion(typed, known)


def _commands_taking(flag: str) -> list[str]:
    commands: list[str] = []
    for name, option in OPTIONS.items():
        if flag_of(option.name or name) == flag:
            commands += option.commands
    return list(dict.fromkeys(commands))


def unknown_method(name: str) -> str:
    hint = _OTHER_TOOLS_METHODS.get(name) or suggestion(name, [*METHODS, *SOLVERS]).strip()
    return f"There is no method {quoted(name)}. {hint or 'regcli methods says which there are.'}"
