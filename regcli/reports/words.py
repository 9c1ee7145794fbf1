"""How metrics, options and classes are shown, in any report."""

from collections.abc import Sequence

from regcli.core.report import Either, PValue, Ranked, Share, Table, is_blank
from regcli.options.spec import OPTIONS, public_name
from regcli.results.fit import Metrics, Params

_LABELS = {
    "r2": Share("R²"),
    "adj_r2": Share("adjusted R²"),
    "rmse": "RMSE",
    "mae": "MAE",
    "pinball": "pinball loss",
    "sigma": "residual SD",
    "f_statistic": "F",
    "f_p_value": PValue("p of F"),
    "accuracy": Share("accuracy"),
    "log_loss": "log loss",
    "auc": Share("AUC"),
    "deviance": Ranked("deviance"),
    "dispersion": "dispersion",
    "theta": "θ",
    "log_likelihood": Ranked("log likelihood"),
    "aic": Ranked("AIC"),
    "bic": Ranked("BIC"),
    "correlation": "correlation",
}
_SYMBOLS = {public_name(name): option.symbol for name, option in OPTIONS.items() if option.symbol}
_SYMBOLS["tau_original_units"] = "τ in the feature's units"


def labelled(metrics: Metrics) -> dict[str, object]:
    known = {name for name, value in metrics.items() if not is_blank(value)}
    if "sigma" in known:  # the deviance is then just the SSE
        known.discard("deviance")
    return {label: metrics[name] for name, label in _LABELS.items() if name in known}


def symbol_of(name: str) -> str:
    return _SYMBOLS.get(name, name)


def describe_params(params: Params) -> str:
    return ", ".join(
        f"{symbol_of(name)} = {value:.6g}" if isinstance(value, float | int) else f"{value} {name}"
        for name, value in params.items()
        if (name, value) != ("degree", 1)
    )


def confusion_table(classes: Sequence[str], counts: Sequence[Sequence[float]], weighted: bool) -> Either:
    unit = "Weight" if weighted else "Rows"
    title = f"{unit} by actual class (down) and predicted class (across)"
    wide = Table(["", *classes], [[label, *row] for label, row in zip(classes, counts, strict=True)], title)
    rows = [
        [label, sum(row), row[i], sum(other[i] for other in counts)]
        for i, (label, row) in enumerate(zip(classes, counts, strict=True))
    ]
    return Either([wide], Table(["class", "actual", "correct", "predicted"], rows, f"{unit} by class"))
