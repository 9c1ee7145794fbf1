"""The reports of `anova` and `test`."""

from collections.abc import Sequence
from dataclasses import replace

from regcli.analysis.results.questions import AnovaResult, ModelTest, TermTest, TestResult
from regcli.core.report import Figures, PValue, Ranked, Report, Section, Table, Text, is_blank
from regcli.core.text import counted, listed
from regcli.fitted.serialise import to_json
from regcli.models.figures import JointTest
from regcli.reports.words import describe_errors, describe_test, df_text, estimates_table

_MOST_ADDED_TERMS = 4

_Columns = dict[str, Sequence[object]]
"""Each heading has the cells that go under it."""


def terms_report(result: AnovaResult, tests: list[TermTest]) -> Report:
    """Report the type II test of each term in one model."""
    labels: _Columns = {}
    if tests[0].group is not None:
        labels["group"] = [test.group for test in tests]
    labels["term"] = [test.term for test in tests]
    table = _tests_table(labels, tests)
    if result.residual_sum_sq is not None:
        residuals = ["residuals", result.residual_sum_sq, int(tests[0].joint.df_residual or 0), None, None]
        table = replace(table, rows=[*table.rows, residuals])
    question = f"Does each term matter for {result.target}?"
    meaning = "Each term is tested beside all the others, but for interactions that hold it (type II)."
    return _anova_report(result, question, table, f"{meaning} {_about_tests(result, tests)}")


def models_report(result: AnovaResult, tests: list[ModelTest], first: str) -> Report:
    """Report the test of each model against the one before. `first` names the smallest."""
    labels: _Columns = {
        "model": [test.model for test in tests],
        "adds": [listed(test.added, _MOST_ADDED_TERMS) for test in tests],
    }
    table = _tests_table(labels, tests)
    ways = dict.fromkeys("Wald's test" if test.by == "Wald" else f"the {test.by}" for test in tests)
    question = f"Does each model of {result.target} fit better?"
    meaning = f"Each is tested against the one before, from {first} on, by {' or '.join(ways)}."
    return _anova_report(result, question, table, f"{meaning} {_about_tests(result, tests)}")


def _tests_table(labels: _Columns, tests: Sequence[TermTest | ModelTest]) -> Table:
    """Tabulate tests after their labels. Denominators get a column only if they differ."""
    joints = [test.joint for test in tests]
    columns = dict(labels)
    if tests[0].sum_sq is not None:
        columns[Ranked("sum of squares")] = [test.sum_sq for test in tests]
    columns["df"] = [joint.df for joint in joints]
    if len({joint.df_residual for joint in joints}) > 1:
        columns[Figures("denominator df")] = [_denominator(joint) for joint in joints]
    statistic = " or ".join(dict.fromkeys(joint.test for joint in joints))
    columns[statistic] = [joint.statistic for joint in joints]
    columns[PValue("p")] = [joint.p_value for joint in joints]
    return Table(list(columns), list(zip(*columns.values(), strict=True)))


def _denominator(test: JointTest) -> str | None:
    return None if test.df_residual is None or is_blank(test.statistic) else f"{test.df_residual:,.1f}"


def _about_tests(result: AnovaResult, tests: Sequence[TermTest | ModelTest]) -> str:
    """Give the denominator's degrees of freedom, if all the tests share them, and the kind of errors."""
    errors = f"Standard errors: {describe_errors(result.errors)}." if result.errors.standard_errors else ""
    df = tests[0].joint.df_residual
    if df is None or len({test.joint.df_residual for test in tests}) > 1:
        return errors
    return f"F has {df_text(df)} degrees of freedom in its denominator. {errors}"


def _anova_report(result: AnovaResult, question: str, table: Table, remarks: str) -> Report:
    fields = to_json(result)
    records = [
        row | {"added": " + ".join(row["added"])} if "added" in row else row for row in fields["tests"]
    ]
    title = Text(f"{question} ({counted(result.n, 'row')})", "title")
    return Report(fields, Table.of(records), [title, table, Text(remarks)], result.notices)


def hypothesis_report(result: TestResult, text: str) -> Report:
    """Report the joint test of the hypothesis `text`, and then each of its contrasts."""
    labels = [[row.contrast] for row in result.contrasts]
    figures = [row.figures for row in result.contrasts]
    statistic = "z" if result.joint.df_residual is None else "t"
    sections: list[Section] = [
        Text(f"Test of {text}", "title"),
        Text(describe_test(result.joint), "result"),
        estimates_table(["contrast"], labels, figures, result.level, statistic),
        Text(f"Each contrast is 0 under the hypothesis. Standard errors: {describe_errors(result.errors)}."),
    ]
    fields = to_json(result)
    joint = {f"joint_{name}": fields[name] for name in ("df", "statistic", "p_value")}
    return Report(fields, Table.of([row | joint for row in fields["contrasts"]]), sections, result.notices)
