"""A fitted model: its predictors, its report, and its file."""

import os
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from typing import Any, Literal

import pandas as pd

from regcli import __version__
from regcli.commands.result import Reported, Result, frame_of, plain, quiet
from regcli.core.atomic import check_destination, replacing
from regcli.core.errors import RegcliError
from regcli.core.report import Json, Plot, Report, Table
from regcli.design.variables import Variable
from regcli.model import file as model_file
from regcli.model.predictor import Predictor
from regcli.model.predictors import Predictors
from regcli.options.registry import METHODS
from regcli.options.request import parse_request
from regcli.reading.columns import Column
from regcli.reading.table import Data, Path
from regcli.reports.fit import fit_report

_OF_THE_FILE = ("where", "ignore_lines")
"""Options that say nothing about other rows than the training file's."""


@dataclass(eq=False, repr=False)
class Model(Reported):
    predictors: Predictors
    fields: Json
    options: Json
    plots: Callable[[], list[Plot]] = field(default=list)
    sources: Sequence[str] = ()

    def __post_init__(self) -> None:
        self.predictors = replace(self.predictors, quantile=self.fields["params"].get("quantile"))

    @cached_property
    def report(self) -> Report:  # type: ignore[override]
        return fit_report(self.fields, self.predictors, quiet(self.plots))

    @property
    def coefficients(self) -> pd.DataFrame:
        fits = self.fields.get("groups") or [self.fields]
        label = [{"group": fit["group"]} if "group" in fit else {} for fit in fits]
        return frame_of(
            Table.of([tag | row for tag, fit in zip(label, fits, strict=True) for row in fit["coefficients"]])
        )

    @property
    def metrics(self) -> dict[str, float | None]:
        return dict(self.fields["metrics"])

    @property
    def params(self) -> dict[str, Any]:
        return dict(self.fields["params"])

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
        return predictions_frame(self.predictors, data, spec)

    @quiet
    def score(self, data: Data, **reading: object) -> Result:
        """The error on labelled data."""
        from regcli.commands.score import score

        return Result(score(self.predictors, data, parse_request("score", reading)[0]))

    def export(self, form: Literal["equation", "sql", "python"]) -> str:
        from regcli.export.programs import export

        return export(self.predictors, form)

    @quiet
    def to_bytes(self) -> bytes:
        by = self.predictors.by
        parts = [
            {"group": group, **predictor.to_json()} for group, predictor in self.predictors.groups.items()
        ]
        return model_file.encode(
            {
                "written_by": f"regcli {__version__}",
                "method": self.fields["method"],
                "options": plain(
                    {name: value for name, value in self.options.items() if name not in _OF_THE_FILE}
                ),
                "report": self.fields,
                "by": by and {"column": asdict(by[0]), "variable": asdict(by[1])},
                "predictors": parts,
            }
        )

    def save(self, path: Path) -> None:
        """Write the model as JSON. If that fails, a file already there is left as it was."""
        check_destination(os.fspath(path), self.sources)
        content = self.to_bytes()
        with replacing(os.fspath(path)) as file:
            file.write(content)

    def __reduce__(self) -> tuple[Any, ...]:
        """A model goes to another process as its file does."""
        return _from_bytes, (self.to_bytes(),)

    def __repr__(self) -> str:
        return (
            "<regcli.Model: "
            f"{self.fields['method']} of {self.fields['target']!r} on {self.fields['n']:,} rows>"
        )


@quiet
def load(path: Path) -> Model:
    """Open a saved model; "-" is standard input."""
    return _from_json(model_file.read(os.fspath(path)), os.fspath(path))


def _from_bytes(content: bytes) -> Model:
    return _from_json(model_file.decode(content, "The pickle"), "The pickle")


def _from_json(saved: Json, name: str) -> Model:
    try:
        solution_type = METHODS[saved["method"]].estimator().solution_type
        groups = {part["group"]: Predictor.from_json(part, solution_type) for part in saved["predictors"]}
        by = saved["by"] and (Column(**saved["by"]["column"]), Variable(**saved["by"]["variable"]))
        return Model(Predictors(groups, by), saved["report"], saved["options"])
    except RegcliError:
        raise
    except Exception as error:  # past the checksum, the file was not written by regcli
        raise model_file.damaged(name, f"{type(error).__name__}: {error}") from None
