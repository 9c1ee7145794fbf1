"""The reports of `anova` and `test`."""

from collections.abc import Sequence

from regcli.analysis.results.questions import AnovaResult, ModelTest, TermTest, TestResult
from regcli.core.report import Figures, PValue, Ranked, Report, Section, Table, Text, is_blank
from regcli.core.text import counted, listed
from regcli.fitted.serialise import to_json
from regcli.models.figures import JointTest
from regcli.reports.words import describe_errors, describe_test, estimates_table


def _denominator(test: JointTest) -> str | None:
    return None if test.df_residual is None or is_blank(test.statistic) else f"{test.df_residual:,.1f}"


def _table(headings: list[str], labels: list[list[object]], tests: Sequence[TermTest | ModelTest]) -> Table:
    has_squares = tests[0].sum_sq is not None
    kinds = " or ".join(dict.fromkeys(test.joint.test for test in tests))
    denominators = {test.joint.df_residual for test in tests}
    differ = len(denominators) > 1
    rows = [
        [
            *own,
            *([test.sum_sq] if has_squares else []),
            test.joint.df,
            *([_denominator(test.joint)] if differ else []),
            test.joint.statistic,
            test.joint.p_value,
        ]
        for own, test in zip(labels, tests, strict=True)
    ]
    return Table(
        [
            *headings,
            *([Ranked("sum of squares")] if has_squares else []),
            "df",
            *([Figures("denominator df")] if differ else []),
            kinds,
            PValue("p"),
        ],
        rows,
    )


def _about(result: AnovaResult, joints: Sequence[JointTest]) -> str:
    freedoms = {joint.df_residual for joint in joints}
    errors = f"Standard errors: {describe_errors(result.errors)}." if result.errors.standard_errors else ""
    if len(freedoms) > 1 or (freedom := freedoms.pop()) is None:
        return errors
    return f"F has {round(freedom, 1):,.10g} degrees of freedom in its denominator. {errors}"


def _report(result: AnovaResult, sections: list[Section]) -> Report:
    fields = to_json(result)
    records = [
        row | {"added": " + ".join(row["added"])} if "added" in row else row for row in fields["tests"]
    ]
    return Report(fields, Table.of(records), sections, result.notices)


def terms_report(result: AnovaResult, tests: list[TermTest]) -> Report:
    is_grouped = tests[0].group is not None
    labels: list[list[object]] = [[test.group, test.term] if is_grouped else [test.term] for test in tests]
    table = _table(["group", "term"] if is_grouped else ["term"], labels, tests)
    if result.residual_sum_sq is not None:
        residuals = ["residuals", result.residual_sum_sq, int(tests[0].joint.df_residual or 0), None, None]
        table = Table(table.columns, [*table.rows, residuals])
    meaning = "Each term is tested beside all the others, but for interactions that hold it (type II)."
    title = f"Does each term matter for {result.target}? ({counted(result.n, 'row')})"
    about = _about(result, [test.joint for test in tests])
    return _report(result, [Text(title, "title"), table, Text(f"{meaning} {about}")])


def models_report(result: AnovaResult, tests: list[ModelTest], first: str) -> Report:
    table = _table(["model", "adds"], [[test.model, listed(test.added, 4)] for test in tests], tests)
    ways = dict.fromkeys("Wald's test" if test.by == "Wald" else f"the {test.by}" for test in tests)
    meaning = f"Each is tested against the one before, from {first} on, by {' or '.join(ways)}."
    title = f"Does each model of {result.target} fit better? ({counted(result.n, 'row')})"
    about = _about(result, [test.joint for test in tests])
    return _report(result, [Text(title, "title"), table, Text(f"{meaning} {about}")])


def hypothesis_report(result: TestResult, text: str) -> Report:
    fields, contrasts = to_json(result), result.contrasts
    statistic = "z" if result.joint.df_residual is None else "t"
    labels = [[row.contrast] for row in contrasts]
    sections: list[Section] = [
        Text(f"Test of {text}", "title"),
        Text(describe_test(result.joint), "result"),
        estimates_table(["contrast"], labels, [row.figures for row in contrasts], result.level, statistic),
        Text(f"Each contrast is 0 under the hypothesis. Standard errors: {describe_errors(result.errors)}."),
    ]
    joint = {f"joint_{name}": fields[name] for name in ("df", "statistic", "p_value")}
    return Report(fields, Table.of([row | joint for row in fields["contrasts"]]), sections, result.notices)
