"""The commands: thin over the Python API, which loads only when one runs. A docstring is a command's help."""

from collections.abc import Callable
from typing import Any

import regcli
from regcli.cli import streams
from regcli.cli.output import Output
from regcli.core.errors import UsageError
from regcli.core.options.request import LISTS, parse_request
from regcli.core.options.spec import flag_of

Options = dict[str, Any]


def fit(data: list[str], options: Options, output: Output) -> None:
    """Fit one model, report it, and save it with -o.

    regcli fit data.csv
    regcli fit data.csv -y price -x area,region -o model.json
    regcli fit data.csv --method ridge --lambda 0.5
    regcli fit data.csv --formula 'log(price) ~ area * region' --diagnose
    regcli fit data.csv --solver gd,sgd,newton
    regcli fit data.csv --method lwlr --tau 5,1,0.2
    regcli fit new.csv --like model.json

    --solver, --learning-rate, --degree, --lambda, --tau, --neighbors and
    --gamma take lists, whose fits are compared.
    """
    from regcli.commands.fit import run_fit

    if output.output:
        _refuse_lists(options)
    if options.get("like"):
        options["like"] = _load(options["like"], data or ["-"])
    model = run_fit(data, options, saving=output.output is not None)
    output.deliver(model.report, lambda: model)


def predict(model: str, data: list[str], options: Options, output: Output) -> None:
    """Write each input row with its prediction, as CSV.

    regcli predict model.json new.csv > predicted.csv
    regcli predict model.json --at area=120,region=north --interval prediction
    regcli predict model.json --at dose=0:10:2
    regcli predict model.json --solve-for dose --at response=0.8
    regcli fit train.csv -o - | regcli predict - new.csv
    """
    from regcli.commands.predict import PredictRun

    spec, _ = parse_request("predict", options)
    if spec.prediction.at and data:
        raise UsageError("--at predicts without a file. Drop one or the other.")
    inputs = [] if spec.prediction.at else (data or ["-"])
    predictor = _load(model, inputs).fitted.predictor
    is_live = output.format in (None, "csv")
    run = PredictRun(predictor, data, spec, is_live=is_live)
    if not is_live and output.format != "json":
        output.deliver(run.report())
        return
    streams.write_stream(run.csv() if is_live else run.json())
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


def explain(model: str, data: list[str], options: Options, output: Output) -> None:
    """Show which columns matter, in which direction and by how much.

    regcli explain model.json data.csv
    regcli explain model.json data.csv --pairwise region

    With no rows, it gives what the model alone can tell.
    """
    loaded = _load(model, data)
    if not data and model != "-" and streams.has_input():
        data = ["-"]
    output.deliver(loaded.explain(data or None, **options).report)


def anova(models: list[str], options: Options, output: Output) -> None:
    """Test each term of a model, or each model against the one before.

    regcli anova model.json
    regcli anova small.json big.json
    """
    first, *bigger = _load_all(models, [])
    output.deliver(first.anova(*bigger).report)


def test(model: str, hypotheses: list[str], options: Options, output: Output) -> None:
    """Test linear hypotheses about the coefficients, all together.

    regcli test model.json 'age = 0'
    regcli test model.json 'region[north] = region[south], area = 2*rooms'
    """
    output.deliver(regcli.load(model).test(hypotheses, **options).report)


def show(models: list[str], options: Options, output: Output) -> None:
    """Print a saved model, export it, or set several side by side.

    regcli show model.json
    regcli show model.json --as sql
    regcli show a.json b.json c.json --format latex
    regcli show a.json b.json --ratios --effects data.csv
    """
    form = options.pop("as_", None)
    is_table = len(models) > 1 or any(options.values())
    if form and (output.format or output.plot_file or is_table):
        raise UsageError("--as exports one model, with no other option. Drop one or the other.")
    loaded, *others = _load_all(models, [options.get("effects") or ""])
    if is_table:
        output.deliver(loaded.show(*others, **options).report)
    elif form:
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


def _refuse_lists(options: Options) -> None:
    """Refuse a list that gives several models to save. A list of solvers gives only one."""
    for name in LISTS["fit"]:
        if name != "solver" and "," in (options.get(name) or ""):
            raise UsageError(f"A list gives several fits, and -o saves one. Give {flag_of(name)} one value.")


def _load(model: str, data: list[str]) -> regcli.Model:
    """Load a model for use on the inputs named in `data`."""
    if model == "-" and "-" in data:
        raise UsageError("The model and the data cannot both come from standard input. Name a file for one.")
    return regcli.load(model)


def _load_all(models: list[str], data: list[str]) -> list[regcli.Model]:
    if models.count("-") > 1:
        raise UsageError("Standard input can be read only once. Name a file in place of one '-'.")
    return [_load(model, data) for model in models]


def _compare(
    workflow: Callable[..., regcli.Result], data: list[str], options: Options, output: Output
) -> None:
    result = workflow(data, **options)
    output.deliver(result.report, lambda: result.model)


COMMANDS: dict[str, Callable[..., None]] = {
    command.__name__.replace("_", "-"): command
    for command in (
        fit,
        predict,
        cv,
        explain,
        anova,
        test,
        show,
        score,
        describe,
        corr,
        poly_sweep,
        select,
        methods,
    )
}
