"""What the Python API returns: a `Model` from `fit` and `load`, and a `Result` from the other commands."""

import os
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import product
from typing import TYPE_CHECKING, Any, Literal, Unpack

import numpy as np
from numpy.typing import ArrayLike

from regcli.core.atomic import replacing
from regcli.core.errors import UsageError
from regcli.core.options.request import parse_request
from regcli.core.options.values import texts
from regcli.core.plot import Plot, relabelled
from regcli.core.report import Json, Notice, Report, Table, is_blank
from regcli.fitted import file
from regcli.fitted.model import FittedModel
from regcli.fitted.serialise import to_json
from regcli.keywords import ExplainKeywords, FitKeywords, ReadingKeywords, ScoreKeywords
from regcli.numerics.arrays import quiet
from regcli.tables.foreign import as_frame, is_array, with_target
from regcli.tables.table import Data, Path, Target

if TYPE_CHECKING:
    import pandas as pd

    from regcli.analysis.final_fit import FinalFit
    from regcli.reports.render.image import Figure


def _frame_of(table: Table) -> pd.DataFrame:
    import pandas as pd

    rows = [[np.nan if is_blank(cell) else cell for cell in row] for row in table.rows]
    return pd.DataFrame(rows, columns=list(table.columns))


class Reported:
    """The ways to read a report from Python, which models and results share."""

    report: Report

    def to_dict(self) -> Json:
        """Return the fields that `--json` prints."""
        return self.report.fields

    @property
    def table(self) -> pd.DataFrame:
        """The main table, as `--format csv` prints it."""
        return _frame_of(self.report.table)

    @property
    def notices(self) -> Sequence[Notice]:
        return self.report.notices

    def __getitem__(self, field: str) -> Any:
        return self.report.fields[field]

    def plot(self, title: str | None = None, xlabel: str | None = None, ylabel: str | None = None) -> Figure:
        """Draw the report's plots on a new matplotlib figure. The labels are for the first."""
        from regcli.reports.render.image import draw_on, library

        plots = relabelled(self.report.plots(), title, xlabel, ylabel)
        if not plots:
            raise UsageError("This report has no plot.")
        figure: Figure = draw_on(library("matplotlib.pyplot").figure(), plots)
        return figure

    def __str__(self) -> str:
        """Write the report as a terminal has it, with its notes, and without its plots."""
        from regcli.reports.render.terminal import as_text

        return as_text(self.report)

    def _repr_html_(self) -> str:
        from regcli.reports.render.html import as_html

        return as_html(self.report)


class Result(Reported):
    def __init__(self, report: Report, refit: Callable[[], Model] | None = None) -> None:
        self.report = replace(report, plots=quiet(report.plots))
        self._refit = refit

    @cached_property
    def model(self) -> Model:
        """The winner, fitted to all the rows."""
        if self._refit is None:
            raise UsageError("This result has no model. fit, cv, poly_sweep and select make one.")
        return quiet(self._refit)()

    def __repr__(self) -> str:
        return repr(self.table)


class Model(Reported):
    def __init__(
        self,
        fitted: FittedModel,
        plots: Callable[[], list[Plot]] | None = None,
        sources: Sequence[str] = (),
        name: str = "",
    ) -> None:
        """`sources` are the files that it was fitted to, which saving must not overwrite."""
        self.fitted = fitted
        self._plots = plots or (lambda: _saved_plots(fitted))
        self._sources = sources
        self.name = name
        """A table of several models calls it this. A loaded model is named after its file."""

    @cached_property
    def report(self) -> Report:  # type: ignore[override]
        from regcli.reports.fit import fit_report

        return fit_report(self.fitted, quiet(self._plots))

    @property
    def coefficients(self) -> pd.DataFrame:
        result = self.fitted.result
        records = []
        for fit in result.groups or [result]:
            label = {"group": fit.group} if result.groups else {}
            records += [label | row for row in to_json(fit.coefficients)]
        return _frame_of(Table.of(records))

    @property
    def metrics(self) -> dict[str, float | None]:
        return dict(to_json(self.fitted.result.metrics))

    @property
    def params(self) -> dict[str, Any]:
        return dict(to_json(self.fitted.result.params))

    @quiet
    def predict(
        self,
        data: Data | None = None,
        *,
        interval: Literal["prediction", "confidence"] | None = None,
        level: float | None = None,
        at: Mapping[str, object] | str | Sequence[str] | None = None,
        residuals: bool = False,
        threshold: float | None = None,
        solve_for: str | None = None,
        **reading: Unpack[ReadingKeywords],
    ) -> pd.DataFrame:
        """Predict each row of the data, or of `at`. Notices are in `attrs["notices"]`."""
        from regcli.commands.predict import predictions_frame

        if (data is None) == (at is None):
            raise UsageError("predict takes either data or at. Give one of them.")
        options = {
            "interval": interval,
            "level": level,
            "residuals": residuals,
            "threshold": threshold,
            "at": _as_typed_rows(at) if isinstance(at, Mapping) else at,
            "solve_for": solve_for,
        }
        spec, _ = parse_request("predict", {**options, **reading})
        data = [] if data is None else self._checked(data)
        if isinstance(data, np.ndarray):  # nothing reads it after this call, so it needs no copy
            return predictions_frame(self.fitted.predictor, as_frame(data, copy=False), spec).reset_index(
                drop=True
            )
        return predictions_frame(self.fitted.predictor, data, spec)

    @quiet
    def score(self, data: Data, target: ArrayLike | None = None, **options: Unpack[ScoreKeywords]) -> Result:
        """Measure the error on labelled data, or on features and a `target`."""
        from regcli.commands.score import score

        spec, _ = parse_request("score", options)
        return Result(score(self.fitted.predictor, self._labelled(data, target), spec))

    @quiet
    def anova(self, *bigger: Model | Path) -> Result:
        """Test each whole term; or, given bigger models, each against the one before."""
        from regcli.commands import anova

        if bigger:
            return Result(anova.of_models(_named([self, *bigger])))
        return Result(anova.of_terms(self.fitted))

    @quiet
    def test(self, hypotheses: str | Sequence[str], *, level: float | None = None) -> Result:
        """Test linear hypotheses together, such as "a = 0, b = 2*c"."""
        from regcli.commands import anova

        spec, _ = parse_request("test", {"level": level})
        return Result(anova.of_hypotheses(self.fitted, ", ".join(texts(hypotheses)), spec.inference.level))

    @quiet
    def explain(
        self, data: Data | None = None, target: ArrayLike | None = None, **options: Unpack[ExplainKeywords]
    ) -> Result:
        """Tell which columns matter, and their average effects. The options are `regcli explain`'s."""
        from regcli.commands.explain import explain

        spec, _ = parse_request("explain", options)
        return Result(explain(self.fitted, self._labelled(data, target), spec))

    @quiet
    def show(self, *others: Model | Path, ratios: bool = False, effects: Data | None = None) -> Result:
        """Set this model and any others side by side, as a paper has them."""
        from regcli.commands.show import show

        spec, _ = parse_request("show", {"ratios": ratios, "effects": effects})
        return Result(show(_named([self, *others]), spec))

    def _labelled(self, data: Any, target: ArrayLike | None) -> Any:
        """Join any values of the target to the data, under the name that the model knows."""
        if isinstance(target, str):
            raise UsageError("The model knows its target's name. Leave it out, or pass the target's values.")
        target_name = self.fitted.predictor.design.target.columns[0]
        labelled, _ = with_target(self._checked(data), target, target_name)
        return labelled

    def _checked(self, data: Any) -> Any:
        """Refuse an array with too many columns. They go by position, so one may have moved the others."""
        if not is_array(data):
            return data
        names = as_frame(data, copy=False).columns.tolist()
        known = len(set(names).intersection(self._training_columns()))
        if 0 < known < len(names):
            raise UsageError(f"The array has {len(names):,} columns, and the model was fitted to {known:,}.")
        return data

    def _training_columns(self) -> Collection[str]:
        """Name the training table's columns. A model that saved no header knows them only if it used all."""
        fitted = self.fitted
        if fitted.header:
            return fitted.header
        has_chosen = any(option in fitted.options for option in ("features", "exclude", "formula", "curve"))
        has_left_out = any(notice.code == "left-out" for notice in fitted.result.notices)
        return () if has_chosen or has_left_out else fitted.predictor.design.columns

    def refit(self, data: Data, target: Target = None, **options: Unpack[FitKeywords]) -> Model:
        """Fit other rows with this model's options, but for those given here."""
        import regcli

        options["like"] = self
        return regcli.fit(data, target, **options)

    def export(self, form: Literal["equation", "sql", "python"]) -> str:
        from regcli.fitted.export.forms import export

        return export(self.fitted.predictor, form, self.fitted.header)

    @quiet
    def to_bytes(self) -> bytes:
        return self.fitted.to_bytes()

    def save(self, path: Path) -> None:
        """Write the model as JSON. It replaces only a model, which is left as it was if that fails."""
        file.check_can_save(os.fspath(path), self._sources)
        content = self.to_bytes()
        with replacing(os.fspath(path)) as destination:
            destination.write(content)

    def __reduce__(self) -> tuple[Any, ...]:
        """A model goes to another process as its file does."""
        return _from_bytes, (self.to_bytes(),)

    def __repr__(self) -> str:
        result = self.fitted.result
        return f"<regcli.Model: {result.method} of {result.target!r} on {result.n:,} rows>"


class Runs(Model):
    """What `fit` gives for a list of values: a report and its plots, but no one model."""

    def __init__(self, report: Report) -> None:
        self.report = replace(report, plots=quiet(report.plots))

    @property
    def fitted(self) -> FittedModel:  # type: ignore[override]
        raise UsageError("A list of values gives several fits, and no one model. Name one value, or use cv.")

    def __repr__(self) -> str:
        return repr(self.table)


def _saved_plots(fitted: FittedModel) -> list[Plot]:
    from regcli.reports.plots.saved import saved_plots

    return saved_plots(fitted)


def _as_typed_rows(at: Mapping[str, object]) -> list[str]:
    """Write the values as --at takes them. Lists of values make a grid."""
    choices = [[f"{name}={item}" for item in texts(value)] for name, value in at.items()]
    return [",".join(pairs) for pairs in product(*choices)]


def model_of(
    final: FinalFit,
    notices: list[Notice],
    sources: Sequence[str],
    plots: Callable[[], list[Plot]] | None = None,
) -> Model:
    """Wrap a final fit as a model. `notices` are those about the data, which come before the fit's own."""
    from regcli.analysis.final_fit import fitted_model
    from regcli.reports.plots.fit import final_plots

    fitted = fitted_model(final, notices)
    return Model(fitted, plots or (lambda: final_plots(final)), sources)


@quiet
def load(path: Path) -> Model:
    """Open a saved model; "-" is standard input."""
    path = os.fspath(path)
    name = "" if path == "-" else os.path.basename(path).removesuffix(".json")
    return Model(FittedModel.from_saved(file.read(path), path), name=name)


def as_model(model: Model | Path) -> Model:
    if not isinstance(model, Model | str | os.PathLike):
        raise UsageError(f"A model must be a regcli.Model or a path, not {type(model).__name__}.")
    return model if isinstance(model, Model) else load(model)


def _named(models: Sequence[Model | Path]) -> list[tuple[str, FittedModel]]:
    """Load the models and name each one, by its number if it has no name that tells it from the others."""
    loaded = list(map(as_model, models))
    names = [model.name for model in loaded]
    return [
        (model.name if model.name and names.count(model.name) == 1 else f"model {number}", model.fitted)
        for number, model in enumerate(loaded, start=1)
    ]


def _from_bytes(content: bytes) -> Model:
    return Model(FittedModel.from_saved(file.decode(content, "The pickle"), "The pickle"))
