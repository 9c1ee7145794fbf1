"""All that a model file holds. docs/model-format.md describes it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from regcli import __version__
from regcli.core.errors import RegcliError
from regcli.core.options.registry import METHODS
from regcli.core.report import Json
from regcli.design.design import Design
from regcli.fitted import file
from regcli.fitted.groups import GroupedPredictor, Grouping
from regcli.fitted.predictor import Predictor
from regcli.fitted.result import FitResult
from regcli.fitted.serialise import from_json, pack, to_json, unpack
from regcli.models.solution import Solution

_OF_THE_FILE = ("where", "ignore_lines")
"""Options that say nothing about other rows than the training file's."""


@dataclass(frozen=True, eq=False)
class FittedModel:
    predictor: GroupedPredictor
    result: FitResult
    options: Json
    header: Sequence[str] = ()
    """The names of all the training table's columns. Files before format 5 lack them."""

    def of_each_group(self) -> dict[str, FittedModel]:
        """Give each group's model by its name; a model without groups comes back under no name."""
        if not self.result.groups:
            return {"": self}
        pairs = zip(self.result.groups, self.predictor.groups.values(), strict=True)
        return {
            result.group or "": replace(self, predictor=GroupedPredictor.of_one(predictor), result=result)
            for result, predictor in pairs
        }

    def to_bytes(self) -> bytes:
        predictors = [
            {
                "group": group,
                "design": predictor.design.trimmed(),
                "solution": predictor.solution,
                "residuals": predictor.residuals,
            }
            for group, predictor in self.predictor.groups.items()
        ]
        options = {name: value for name, value in self.options.items() if name not in _OF_THE_FILE}
        return file.encode(
            {
                "written_by": f"regcli {__version__}",
                "method": self.result.method,
                "options": to_json(options),
                "header": list(self.header),
                "report": to_json(self.result),
                "by": to_json(self.predictor.by),
                "classes": list(self.predictor.classes),
                "predictors": to_json(predictors, arrays=pack),
            }
        )

    @staticmethod
    def from_saved(saved: Json, name: str) -> FittedModel:
        try:
            solution_type = METHODS[saved["method"]].estimator().solution_type
            groups = {part["group"]: _predictor(part, solution_type) for part in saved["predictors"]}
            by = saved["by"] and from_json(Grouping, saved["by"])
            result = from_json(FitResult, saved["report"])
            predictor = GroupedPredictor(groups, saved["classes"], by, result.params.get("quantile"))
            return FittedModel(predictor, result, saved["options"], saved["header"])
        except RegcliError:
            raise
        except Exception as error:  # past the checksum, the file was not written by regcli
            raise file.damaged(name, f"{type(error).__name__}: {error}") from None


def _predictor(saved: Json, solution_type: type[Solution]) -> Predictor:
    residuals = None if saved["residuals"] is None else unpack(saved["residuals"])
    return Predictor(
        from_json(Design, saved["design"]), from_json(solution_type, saved["solution"]), lambda: residuals
    )
