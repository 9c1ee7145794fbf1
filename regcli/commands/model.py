"""What the Python API returns: a `Model` from `fit` and `load`, and a `Result` from the other commands."""

import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pandas as pd

from regcli.compute.arrays import quiet
from regcli.core.atomic import check_destination, replacing
from regcli.core.errors import UsageError
from regcli.core.report import Json, Notice, Plot, Report, Table, is_blank
from regcli.model import file
from regcli.model.final import FinalFit
from regcli.model.fitted import FittedModel
from regcli.model.groups import GroupedPredictor
from regcli.options.request import fit_settings, parse_request
from regcli.reading.table import Data, Path
from regcli.reports.fit import fit_report
from regcli.reports.plots import final_plots
from regcli.results.serialise import to_json


def _frame_of(table: Table) -> pd.DataFrame:
    rows = [[np.nan if is_blank(cell) else cell for cell in row] for row in table.rows]
    return pd.DataFrame(rows, columns=list(table.columns))


class Reported:
    report: Report

    def to_dict(self) -> Json:
        """The fields that `--json` prints."""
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


class Result(Reported):
    def __init__(self, report: Report, refit: "Callable[[], Model] | None" = None) -> None:
        self.report, self._refit = replace(report, plots=quiet(report.plots)), refit

    @cached_property
    def model(self) -> "Model":
        """The winner, fitted to all the rows."""
        if self._refit is None:
            raise UsageError("This result has no model. fit, cv, poly_sweep and select make one.")
        return quiet(self._refit)()

    def __repr__(self) -> str:
        return repr(self.table)


class Model(Reported):
    def __init__(
        self, fitted: FittedModel, plots: Callable[[], list[Plot]] = list, sources: Sequence[str] = ()
    ) -> None:
        """`sources` are the files that it was fitted to, which saving must not overwrite."""
        self.fitted, self._plots, self._sources = fitted, plots, sources

    @cached_property
    def report(self) -> Report:  # type: ignore[override]
        return fit_report(self.fitted.result, self.fitted.predictor, quiet(self._plots))

    @property
    def coefficients(self) -> pd.DataFrame:
        result, records = self.fitted.result, []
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
        data: Data,
        *,
        interval: Literal["prediction", "confidence"] | None = None,
        level: float | None = None,
        **reading: object,
    ) -> pd.DataFrame:
        """A row for each row of the data. What `regcli predict` would notice is in `attrs["notices"]`."""
        from regcli.commands.predict import predictions_frame

        spec, _ = parse_request("predict", {"interval": interval, "level": level, **reading})
        return predictions_frame(self.fitted.predictor, data, spec)

    @quiet
    def score(self, data: Data, **reading: object) -> Result:
        """The error on labelled data."""
        from regcli.commands.score import score

        return Result(score(self.fitted.predictor, data, parse_request("score", reading)[0]))

    def export(self, form: Literal["equation", "sql", "python"]) -> str:
        from regcli.export.forms import export

        return export(self.fitted.predictor, form)

    @quiet
    def to_bytes(self) -> bytes:
        return self.fitted.to_bytes()

    def save(self, path: Path) -> None:
        """Write the model as JSON. If that fails, a file already there is left as it was."""
        check_destination(os.fspath(path), self._sources)
        content = self.to_bytes()
        with replacing(os.fspath(path)) as destination:
            destination.write(content)

    def __reduce__(self) -> tuple[Any, ...]:
        """A model goes to another process as its file does."""
        return _from_bytes, (self.to_bytes(),)

    def __repr__(self) -> str:
        result = self.fitted.result
        return f"<regcli.Model: {result.method} of {result.target!r} on {result.n:,} rows>"


def model_of(
    final: FinalFit,
    notices: list[Notice],
    sources: Sequence[str],
    plots: Callable[[], list[Plot]] | None = None,
) -> Model:
    """`notices` are those about the data, which come before the fit's own."""
    result = replace(final.result, notices=[*notices, *final.result.notices])
    predictor = GroupedPredictor.of_one(final.predictor, result.params.get("quantile"))
    fitted = FittedModel(predictor, result, fit_settings(final.estimator.spec))
    return Model(fitted, plots or (lambda: final_plots(final)), sources)


@quiet
def load(path: Path) -> Model:
    """Open a saved model; "-" is standard input."""
    return Model(FittedModel.from_saved(file.read(os.fspath(path)), os.fspath(path)))


def _from_bytes(content: bytes) -> Model:
    return Model(FittedModel.from_saved(file.decode(content, "The pickle"), "The pickle"))
