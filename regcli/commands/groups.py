"""One fit for each group, as one model."""

from regcli.commands.final import METRICS, Final, fit_as_asked
from regcli.commands.model import Model
from regcli.commands.result import plain
from regcli.commands.start import for_classes
from regcli.core import progress
from regcli.core.errors import DataError
from regcli.core.report import Json, Notice, Plot
from regcli.core.text import listed, quoted
from regcli.data.dataset import Dataset
from regcli.data.rows import grouped_rows
from regcli.data.training import Training
from regcli.model.predictors import Predictors
from regcli.options.request import settings
from regcli.options.spec import Spec
from regcli.reports import plots


def by_group(training: Training, spec: Spec, notices: list[Notice], sources: list[str]) -> Model:
    variable = training.roles.steering["by"]
    levels = (training.column(variable.name) or ("", ()))[1] or ()
    finals: dict[str, Final] = {}
    failed: list[Json] = []
    for level, rows in zip(
        progress.track(levels, "Fitting groups"),
        grouped_rows(training.rows, variable.name, levels),
        strict=True,
    ):
        group = training.of_rows(rows)
        try:
            if group.profile.observations < 2:
                raise DataError("One row cannot be fitted.")
            for_classes(group, spec)
            finals[level] = fit_as_asked(group, spec)
        except DataError as error:
            failed.append({"group": level, "n": group.profile.observations, "reason": str(error)})
    if failed:
        names = listed(quoted(item["group"]) for item in failed)
        message = (
            f"Could not fit {variable.name} {names}. For {quoted(failed[0]['group'])}: {failed[0]['reason']}"
        )
        if not finals:
            raise DataError(message)
        notices.append(Notice("group-skipped", message))
    inner = [
        Notice(n.code, f"For {quoted(level)}: {n.message}")
        for level, final in finals.items()
        for n in final.notices
    ]
    notices += inner[:3] + [
        Notice("groups", f"--json has {len(inner) - 3:,} more notices about single groups.")
    ] * (len(inner) > 3)
    groups = [
        {"group": level, **final.fields, "n_dropped": None, "notices": final.notices}
        for level, final in finals.items()
    ]
    fields = (
        groups[0]
        | dict.fromkeys(("convergence", "diagnostics", "confusion", "tuning"))
        | {
            "n": sum(group["n"] for group in groups),
            "n_dropped": training.dropped,
            "params": {
                k: v for k, v in groups[0]["params"].items() if all(g["params"].get(k) == v for g in groups)
            },
            "coefficients": [],
            "metrics": dict.fromkeys(METRICS.split()),
            "by": variable.name,
            "groups": groups,
            "skipped_groups": failed,
            "notices": notices,
        }
    )
    for name in ("group", "clusters", "cluster", "lags", "order"):  # each group has its own
        fields.pop(name, None)
    if len({group["standard_errors"] for group in groups}) > 1:
        fields["standard_errors"] = None
    by = training.roles.columns[variable.columns[0]], variable
    predictors = Predictors({level: final.predictor for level, final in finals.items()}, by)

    def drawn() -> list[Plot]:
        data = Dataset.of(training, spec)
        if plots.has_one_feature(data) and len(finals) <= 6:
            return [plots.curves_over_data(data, predictors.groups, f"{fields['target']} by {variable.name}")]
        block = training.profile.sample
        name = data.design.target.name
        return (
            []
            if data.classes
            else [plots.agreement_plot(block[name], predictors.predict(block).values[0], name)]
        )

    return Model(predictors, plain(fields), settings(spec, "fit"), drawn, sources)
