"""The commands: thin over the Python API, which loads only when one runs. A docstring is a command's help."""

from collections.abc import Callable
from typing import Any

import regcli
from regcli.cli import streams
from regcli.cli.output import Output
from regcli.core.errors import UsageError
from regcli.options.request import parse_request

Options = dict[str, Any]


def fit(data: list[str], options: Options, output: Output) -> None:
    """Fit one model, report it, and save it with -o.

    regcli fit data.csv
    regcli fit data.csv -y price -x area,region -o model.json
    regcli fit data.csv --method ridge --lambda 0.5
    regcli fit data.csv --formula 'log(price) ~ area * region' --diagnose
    regcli fit data.csv --solver gd,sgd,newton
    """
    from regcli.commands.fit import run_fit

    model = run_fit(data, options, saving=output.output is not None)
    output.deliver(model.report, lambda: model)


def predict(model: str, data: list[str], options: Options, output: Output) -> None:
    """Write each input row with its prediction, as CSV.

    regcli predict model.json new.csv > predicted.csv
    regcli predict model.json --at area=120,region=north --interval prediction
    regcli fit train.csv -o - | regcli predict - new.csv
    """
    from regcli.commands.predict import PredictRun

    spec, _ = parse_request("predict", options)
    if spec.prediction.at and data:
        raise UsageError("--at predicts without a file. Drop one or the other.")
    run = PredictRun(_load(model, [] if spec.prediction.at else data or ["-"]).fitted.predictor, data, spec)
    if output.format not in (None, "csv"):
        output.deliver(run.report())
        return
    streams.write_stream(run.csv())
    streams.notify(run.notices)


def cv(data: list[str], options: Options, output: Output) -> None:
    """Compare models on the same folds; -o saves the refitted winner.

    regcli cv data.csv --k 5
    regcli cv data.csv --method ridge,lasso --lambda 0.1,1,10
    regcli cv data.csv --method ols --degree 1,2,3 --split time

    With no --method, every method that suits the data competes. --method,
    --degree, --lambda, --tau, --neighbors and --gamma take lists.
    """
    _compare(regcli.cv, data, options, output)


def corr(data: list[str], options: Options, output: Output) -> None:
    """Show how columns relate to each other and to a target.

    regcli corr data.csv
    regcli corr data.csv -y price --method spearman
    regcli corr data.csv -y price --method mi
    """
    output.deliver(regcli.corr(data, **options).report)


def describe(data: list[str], options: Options, output: Output) -> None:
    """Show how each column is read, with its gaps, range and shape.

    regcli describe data.csv
    regcli describe data.csv -x price,area --by region --where 'year >= 2020'
    """
    output.deliver(regcli.describe(data, **options).report)


def poly_sweep(data: list[str], options: Options, output: Output) -> None:
    """Show training and held-out error by degree; -o saves the winner.

    regcli poly-sweep data.csv -y price -x area --max-degree 8
    regcli poly-sweep train.csv --degrees 1,3,5 --test test.csv
    """
    _compare(regcli.poly_sweep, data, options, output)


def select(data: list[str], options: Options, output: Output) -> None:
    """Choose features, or a formula's terms; -o saves the model on those chosen.

    regcli select data.csv -y price
    regcli select data.csv --strategy best-subset --criterion bic
    regcli select data.csv --strategy filter --filter-by mi --top 5
    """
    _compare(regcli.select, data, options, output)


def score(model: str, data: list[str], options: Options, output: Output) -> None:
    """Measure a saved model's error on labelled data.

    regcli score model.json test.csv
    """
    output.deliver(_load(model, data or ["-"]).score(data, **options).report)


def show(model: str, options: Options, output: Output) -> None:
    """Print a saved model's report, or export it with --as.

    regcli show model.json
    regcli show model.json --as sql
    """
    form = options.get("as_")
    if form and output.format:
        raise UsageError("--as and --format cannot be used together. Drop one.")
    loaded = regcli.load(model)
    if form:
        exported = loaded.export(form)
        streams.stop_progress()
        streams.write_data(exported.encode())
    else:
        output.deliver(loaded.report)


def methods(options: Options, output: Output) -> None:
    """List the methods, their solvers and their options.

    regcli methods
    """
    from regcli.reports.methods import methods_report

    output.deliver(methods_report())


def _load(model: str, data: list[str]) -> "regcli.Model":
    if model == "-" and "-" in data:
        raise UsageError("The model and the data cannot both come from standard input. Name a file for one.")
    return regcli.load(model)


def _compare(
    workflow: Callable[..., "regcli.Result"], data: list[str], options: Options, output: Output
) -> None:
    result = workflow(data, **options)
    output.deliver(result.report, lambda: result.model)


COMMANDS: dict[str, Callable[..., None]] = {
    command.__name__.replace("_", "-"): command
    for command in (fit, predict, cv, describe, corr, poly_sweep, select, score, show, methods)
}
