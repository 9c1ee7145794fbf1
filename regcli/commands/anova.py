"""`anova` and `test`: tests of a model's terms, against other models, and of linear hypotheses."""

from collections.abc import Sequence

from regcli.analysis.questions.anova import anova_of_models, anova_of_terms, hypothesis_test
from regcli.core.report import Report
from regcli.fitted.model import FittedModel
from regcli.reports.tests import hypothesis_report, models_report, terms_report


def of_terms(model: FittedModel) -> Report:
    result = anova_of_terms(model)
    return terms_report(result, result.tests)


def of_models(models: Sequence[tuple[str, FittedModel]]) -> Report:
    result = anova_of_models(models)
    smallest_name, _ = models[0]
    return models_report(result, result.tests, smallest_name)


def of_hypotheses(model: FittedModel, text: str, level: float) -> Report:
    return hypothesis_report(hypothesis_test(model, text, level), text)
