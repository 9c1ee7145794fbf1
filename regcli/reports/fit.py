"""A fit's report, built from its JSON fields, so that a saved model shows the same."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from regcli.core.report import (
    Either,
    Estimate,
    Facts,
    Json,
    Notice,
    Plot,
    PValue,
    Ranked,
    Report,
    Section,
    Share,
    Table,
    Text,
)
from regcli.core.text import counted, listed
from regcli.export.equation import equations
from regcli.linear.coefficients import INFERENCE, Coefficients
from regcli.model.predictor import Predictor
from regcli.model.predictors import Predictors
from regcli.options.registry import METHODS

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
    "log_likelihood": Ranked("log likelihood"),
    "aic": Ranked("AIC"),
    "bic": Ranked("BIC"),
    "correlation": "correlation",
}
_SYMBOLS = {
    "lambda": "λ",
    "l1_ratio": "ρ",
    "tau": "τ",
    "gamma": "γ",
    "tau_original_units": "τ in the feature's units",
}
_SHORT_EQUATION = 4


def labelled(metrics: Json) -> dict[str, object]:
    hidden = ("deviance",) if metrics.get("sigma") is not None else ()
    return {
        label: metrics[name]
        for name, label in _LABELS.items()
        if metrics.get(name) is not None and name not in hidden
    }


def describe_params(params: Json) -> str:
    shown = {name: value for name, value in params.items() if (name, value) != ("degree", 1)}
    return ", ".join(
        f"{_SYMBOLS.get(n, n)} = {v:.6g}" if isinstance(v, float | int) else f"{v} {n}"
        for n, v in shown.items()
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


def fit_report(fields: Json, predictors: Predictors, plots: Callable[[], list[Plot]]) -> Report:
    target = f"log({fields['target']})" if predictors.design.log_target else fields["target"]
    features = fields["features"]
    on = listed(features) if 0 < len(", ".join(features)) <= 30 else counted(len(features), "feature")
    title = f"{fields['method']} of {target} on {on}" + (f", by {fields['by']}" if predictors.by else "")
    sections: list[Section] = [Text(f"{title} ({counted(fields['n'], 'row')})", "title")]
    if predictors.by:
        table = Table.of(
            [{"group": group["group"], **row} for group in fields["groups"] for row in _main_rows(group)]
        )
        sections += _group_sections(fields, predictors.design.log_target)
    else:
        table = Table.of(_main_rows(fields))
        if "solvers" in fields:
            table = Table.of(
                fields["solvers"],
                ["solver", "converged", "iterations", "seconds", Estimate("final_loss"), "gap"],
            )
            sections += [table, Text(f"The fit by {fields['solver']}", "title")]
        sections += _sections(fields, predictors.groups[None])
    return Report(fields, table, sections, [Notice(**notice) for notice in fields["notices"]], plots)


def _main_rows(fields: Json) -> list[Json]:
    figures = (
        fields["params"]
        | fields["metrics"]
        | {f"test_{k}": v for k, v in (fields["test_metrics"] or {}).items()}
    )
    return fields["coefficients"] or [
        {"name": name, "value": value} for name, value in figures.items() if value is not None
    ]


def _sections(fields: Json, predictor: Predictor) -> Iterator[Section]:
    design, solution, convergence = predictor.design, predictor.solution, fields["convergence"]
    if convergence and not convergence["converged"] and convergence["best_iteration"] is None:
        yield Text("Not converged: these are the last iteration's coefficients, not the optimum.", "result")
    short = len(design.terms) <= _SHORT_EQUATION or not fields["coefficients"]
    if isinstance(solution, Coefficients) and short and solution.values.shape[1] == 1:
        yield Text(equations(design, solution)[0], "result")
    if fields["coefficients"]:
        yield from _coefficient_sections(fields)
    metrics = labelled(fields["metrics"])
    if not design.intercept and METHODS[fields["method"]].family == "gaussian":
        metrics = {
            f"{label} (uncentred)" if "R²" in label else label: value for label, value in metrics.items()
        }
    if metrics:
        yield Facts("On the training rows" + ", on the log scale" * design.log_target, metrics)
    if test := fields["test_metrics"]:
        how = f", {fields['held_out_by']}" if fields.get("held_out_by") else ""
        yield Facts(f"On {counted(test['n'], 'test row')}{how}", labelled(test))
    if fields["confusion"]:
        yield confusion_table(fields["classes"], fields["confusion"], bool(fields.get("weights")))
    yield Text(" ".join(_about(fields, design.log_target)))
    if fields["diagnostics"]:
        yield from _diagnostic_sections(fields["diagnostics"])


def _coefficient_sections(fields: Json) -> Iterator[Section]:
    rows = fields["coefficients"]
    zeros = (
        sum(row["estimate"] == 0 for row in rows) if "lambda" in fields["params"] and len(rows) > 20 else 0
    )
    rows = [row for row in rows if row["estimate"] != 0] if zeros else rows
    names = {"class": "class"} if rows and "class" in rows[0] else {}
    names |= {"term": "term", "estimate": Estimate("estimate")}
    tail = (1 - fields["level"]) / 2
    ends = f"{100 * tail:.4g}%", f"{100 * (1 - tail):.4g}%"
    if any(row["std_error"] is not None for row in rows):
        names |= dict(zip(INFERENCE, ("std error", "stat", PValue("p"), *ends), strict=True))
    cells = [
        ["dropped" if key == "estimate" and row[key] is None else row[key] for key in names] for row in rows
    ]
    yield Table(list(names.values()), cells, optional=[["stat"], ends, ["std error"]])
    if zeros:
        yield Text(f"The other {counted(zeros, 'coefficient')} {'is' if zeros == 1 else 'are'} 0.")


def _describe_errors(fields: Json) -> str:
    kind = fields["standard_errors"]
    if "clusters" in fields:
        how = "jackknife" if kind == "jackknife" else "clustered"
        return f"{how} over {fields['clusters']:,} values of {fields['cluster']}"
    if "lags" in fields:
        return (
            f"hac, with {counted(fields['lags'], 'lag')} in the order of {fields.get('order') or 'the rows'}"
        )
    return "quasi-Poisson, widened by the root of the dispersion" if kind == "quasi-poisson" else str(kind)


def _about(fields: Json, log_target: bool) -> Iterator[str]:
    """How the model was fitted, in a few sentences."""
    method, params = METHODS[fields["method"]], describe_params(fields["params"])
    scaled = method.local or "lambda" in fields["params"]
    terms = f", on {'standardised' if fields['standardized'] else 'raw'} terms" if scaled else ""
    verb = "Predicts by" if method.target == "any" or method.local else "Minimises"
    yield f"{verb} {fields['objective']}{terms}{f'; {params}' if params else ''}."
    if tuning := fields["tuning"]:
        yield f"Chose {' and '.join(_SYMBOLS.get(name, name) for name in tuning['tuned'])} by {tuning['by']}."
    if fields["classes"] and method.family and fields["coefficients"] and not scaled:
        first, second = fields["classes"][:2]
        yield (
            f"Coefficients are log odds of {second if len(fields['classes']) == 2 else 'each class'} "
            f"against {first}."
        )
    if fields["standard_errors"]:
        yield f"Standard errors: {_describe_errors(fields)}."
    if log_target:
        what = "quantiles" if "quantile" in fields["params"] else "medians, not means"
        yield f"Predictions are exp(fit), and so {what}."
    if run := fields["convergence"]:
        outcome = (
            f"Solver {fields['solver']} {'converged in' if run['converged'] else 'stopped after'} "
            f"{counted(run['iterations'], 'iteration')}"
        )
        if run["best_iteration"] is not None:
            outcome += (
                f" and kept iteration {run['best_iteration']:,}, "
                "the best on the fifth of these rows that it held out"
            )
        gap = max(run["final_loss"] - run["optimum"], 0)
        yield (
            f"{outcome}, at loss {run['final_loss']:.6g}, {gap:.2g} above the exact optimum."
            if gap
            else f"{outcome}."
        )


def _diagnostic_sections(found: Json) -> Iterator[Section]:
    facts = {"condition number": found["condition_number"], "Durbin-Watson": found["durbin_watson"]}
    for name, label in (("breusch_pagan", "Breusch-Pagan"), ("jarque_bera", "Jarque-Bera")):
        facts |= (
            {label: found[name]["statistic"], PValue(f"p of {label}"): found[name]["p_value"]}
            if found[name]
            else {}
        )
    yield Facts("Diagnostics", {label: value for label, value in facts.items() if value is not None})
    largest = sorted(found["vif"].items(), key=lambda item: -(item[1] or 0))
    if len(largest) > 1:
        yield Table(
            ["term", "VIF"], largest[:8], "Variance inflation" + " (the 8 largest)" * (len(largest) > 8)
        )
    if found["influential"]:
        yield Table(
            ["line", "Cook's distance", "leverage"],
            [list(row.values()) for row in found["influential"]],
            "Most influential rows",
        )
    yield Text("Findings", "title")
    yield from (Text(finding) for finding in found["findings"] or ["Nothing stands out."])


def _group_sections(fields: Json, log_target: bool) -> Iterator[Section]:
    """Groups across while they fit, and else down."""
    records = []
    for group in fields["groups"]:
        estimates = {
            ":".join(filter(None, [row.get("class"), row["term"]])): row["estimate"]
            for row in group["coefficients"]
        }
        tuned = {
            _SYMBOLS.get(name, name): value
            for name, value in group["params"].items()
            if name not in fields["params"]
        }
        figures = {
            key: value
            for key, value in labelled(group["metrics"]).items()
            if key in ("R²", "RMSE", "accuracy", "log loss")
        }
        tested = {
            f"test {key}": value
            for key, value in labelled(group["test_metrics"] or {}).items()
            if key in ("RMSE", "accuracy")
        }
        records.append(({"rows": group["n"], **tuned, **figures, **tested}, estimates))
    summary, terms = (
        list(dict.fromkeys(key for record in records for key in record[part])) for part in (0, 1)
    )
    rows: list[list[Any]] = [
        [g["group"], *map(a.get, summary), *map(b.get, terms)]
        for g, (a, b) in zip(fields["groups"], records, strict=True)
    ]
    down = Table([fields["by"], *summary, *terms], rows, optional=[[term] for term in reversed(terms)])
    across = Table(["", *(row[0] for row in rows)], list(zip(down.columns, *rows, strict=True))[1:])
    yield Either([across], down)
    if test := fields["test_metrics"]:
        yield Facts(f"On {counted(test['n'], 'test row')}", labelled(test))
    yield Text(
        " ".join(
            [
                *_about(fields, log_target),
                "--format csv has every coefficient, with its errors." * bool(terms),
            ]
        )
    )
    for group in fields["groups"]:
        for finding in (group["diagnostics"] or {}).get("findings", []):
            yield Text(f"{group['group']}: {finding}")
