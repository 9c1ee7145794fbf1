"""The one step from a fit to its standard errors: which kind, what is withheld, and the notices."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np

from regcli.core.errors import UsageError
from regcli.core.options.groups import InferenceOptions
from regcli.core.report import Notice
from regcli.core.text import listed, quoted
from regcli.design.training.numbering import Numbering
from regcli.models.covariance import Combine, Covariance, Support
from regcli.models.figures import ErrorKind
from regcli.models.sandwich import meat as meats
from regcli.models.sandwich.clusters import clustered
from regcli.models.sandwich.meat import Meat
from regcli.models.sandwich.scores import Scores
from regcli.numerics.arrays import Array, or_one
from regcli.numerics.sandwich import root_of

NOTICE_CODES = ("no-errors", "overdispersed", "weighted")
"""A model without standard errors has no use for these notices."""
_FEWEST_LEVELS_TO_CLUSTER = 20
_NOTABLE_DISPERSION = 1.5
_DISTINCT_DIRECTION = 1e-6


@dataclass(frozen=True, kw_only=True)
class Evidence:
    """All that a method has to say about the uncertainty of its fit."""

    scores: Scores
    terms: Sequence[str]
    reported: Combine
    """It turns the model's values into the coefficients of those terms."""
    residual_df: float
    dispersion: float
    """It is Pearson's, which for least squares is σ². Classes have NaN."""
    dispersion_rule: Literal["fixed", "estimated", "at least 1"] = "estimated"
    quasi_name: str = ""
    """What errors are called that are scaled by a dispersion which the family takes to be 1."""
    has_whole_counts: bool = True
    """If not, a family of counts cannot know its variance, which depends on their units."""
    mean_weight: float | None = None
    """It is given for a generalised model with weights, whose scale means nothing."""
    classical_root: Array | None = None
    """It is given where the classical covariance is no multiple of the inverse information."""
    flat: Array | None = None
    """Its columns are directions of the values that the bread leaves out, for want of information."""
    roughness: Array | None = None
    """The whitened penalty on smooths. Their bias adds to the variance in proportion to it."""
    may_be_separated: bool = False
    """Outcomes that are all alike leave no residuals, so robust errors would be far too small."""

    @property
    def cautious_dispersion(self) -> float:
        """Give the dispersion to assume for a row whose own residual cannot show it."""
        if self.dispersion_rule == "estimated" or not self.has_whole_counts:
            return self.dispersion
        least = self.mean_weight or 1.0
        return least if self.dispersion_rule == "fixed" else float(np.fmax(self.dispersion, least))


class Inference(NamedTuple):
    covariance: Covariance | None
    kind: ErrorKind
    notices: list[Notice]


@dataclass(frozen=True)
class Choice:
    """A kind of errors."""

    se: str | None
    """A value of `--se`. With clusters it may be None: the jackknife if they are few, and hc1 if not."""
    clusters: dict[str, Numbering]
    lags: int | None = None
    is_precaution: bool = False
    """Whether regcli chose hc3 unasked, because the family's variance is in doubt."""

    @property
    def is_robust(self) -> bool:
        return self.se not in ("classical", "quasi")


def choose(evidence: Evidence, asked: InferenceOptions) -> Choice:
    """Take what was asked for, or else the safest kind that the model calls for."""
    scores = evidence.scores
    clusters = {name: scores.numbered(name) for name in scores.data.training.roles.clusters}
    if asked.se == "quasi" and evidence.dispersion_rule != "at least 1":
        raise UsageError("--se quasi applies to poisson and to grouped trials. Drop it, or use --se hc3.")
    if asked.se or clusters:
        return Choice(asked.se, clusters, asked.lags)
    # The rows of one unit in a panel are nearly always correlated.
    if scores.absorbed:
        name, levels = next(iter(scores.absorbed.items()))
        if levels.size >= _FEWEST_LEVELS_TO_CLUSTER:
            return Choice(None, {name: levels})
    is_overdispersed = evidence.dispersion_rule == "at least 1" and evidence.dispersion > 1
    is_in_doubt = is_overdispersed or not evidence.has_whole_counts or evidence.mean_weight is not None
    if is_in_doubt and evidence.residual_df > 0:
        return Choice("hc3" if scores.has_leverages else "hc1", {}, is_precaution=True)
    return Choice("classical", {})


def infer(evidence: Evidence, choice: Choice) -> Inference:
    """Find the chosen covariance: the model's own, or the sandwich F · meat · Fᵀ for its bread F."""
    if not choice.is_robust:
        return _from_the_model(evidence, is_quasi=choice.se == "quasi")
    scores = evidence.scores
    meat = meat_of(scores, choice, evidence.reported(scores.bread))
    if choice.is_precaution:
        meat = _filled_in(meat, evidence.cautious_dispersion)
    covariance = _sandwich(evidence, meat)
    notices = _precaution_notices(evidence, meat.kind) if choice.is_precaution else []
    if covariance.blind is not None or covariance.has_uneven_support:
        notices += _withheld_notices(evidence, covariance, meat.culprit)
    return Inference(covariance, meat.kind, notices)


def meat_of(scores: Scores, choice: Choice, contrasts: Array) -> Meat:
    if choice.clusters:
        return clustered(scores, choice.clusters, choice.se, contrasts)
    if choice.se == "hac":
        return meats.serial(scores, choice.lags)
    return meats.by_row(scores, choice.se or "hc1", is_judged=choice.is_precaution)


def _from_the_model(evidence: Evidence, is_quasi: bool) -> Inference:
    """Give the errors that hold if the variance is as the model says, but for any dispersion."""
    bread = evidence.scores.bread
    if evidence.classical_root is not None:
        return Inference(
            Covariance(evidence.classical_root, evidence.residual_df), ErrorKind("classical"), []
        )
    if evidence.dispersion_rule != "estimated" and not is_quasi:
        return Inference(Covariance(bread), ErrorKind("classical"), [])
    if not math.isfinite(evidence.dispersion):
        return Inference(None, ErrorKind(), [])
    covariance = Covariance(bread * math.sqrt(evidence.dispersion), evidence.residual_df)
    return Inference(covariance, ErrorKind(evidence.quasi_name if is_quasi else "classical"), [])


def _filled_in(meat: Meat, dispersion: float) -> Meat:
    """Put the model's own variance in the directions that one row fits alone."""
    if not meat.blind.size:
        return meat
    directions, sizes, _ = np.linalg.svd(meat.blind, full_matrices=False)
    lone = directions[:, sizes > _DISTINCT_DIRECTION]
    return replace(meat, matrix=meat.matrix + dispersion * lone @ lone.T, blind=meat.blind[:, :0])


def _sandwich(evidence: Evidence, meat: Meat) -> Covariance:
    bread = evidence.scores.bread
    matrix = meat.matrix
    if evidence.roughness is not None:
        matrix = matrix + evidence.cautious_dispersion * evidence.roughness
    if evidence.may_be_separated:
        variances, directions = np.linalg.eigh(matrix)
        matrix = (directions * np.fmax(variances, evidence.cautious_dispersion)) @ directions.T
    has_t_tests = evidence.dispersion_rule == "estimated" or meat.shares is not None
    covariance = Covariance(
        bread @ root_of(matrix),
        meat.degrees_of_freedom or (evidence.residual_df if has_t_tests else None),
        support=None if meat.shares is None else Support(bread, meat.shares),
    )
    typical_score = or_one(np.sqrt(matrix.trace() / max(len(matrix), 1)))
    covariance = covariance.blinded(typical_score * bread @ meat.blind)
    return covariance if evidence.flat is None else covariance.blinded(typical_score * evidence.flat)


def _withheld_notices(evidence: Evidence, covariance: Covariance, culprit: str) -> list[Notice]:
    is_withheld = np.isnan(covariance.errors_of(evidence.reported))
    if not is_withheld.any():
        return []
    terms = dict.fromkeys(
        quoted(evidence.terms[position]) for position in np.flatnonzero(is_withheld).tolist()
    )
    reason = f"the estimate rests on {culprit}, whose error cannot be seen"
    return [Notice("no-errors", f"No standard error for {listed(terms, 4)}: {reason}.")]


def _precaution_notices(evidence: Evidence, kind: ErrorKind) -> list[Notice]:
    design = evidence.scores.data.design
    remedy = f"so the standard errors are {kind.standard_errors}"
    if evidence.mean_weight is not None and design.weights:
        message = (
            f"The scale of the weights means nothing, {remedy}. "
            f"If {quoted(design.weights.name)} counts rows, use --frequency, not --weights."
        )
        return [Notice("weighted", message)]
    if evidence.dispersion > _NOTABLE_DISPERSION:
        message = (
            f"{quoted(design.target.name)} has a dispersion of {evidence.dispersion:.3g} where the model "
            f"expects 1, {remedy}, which hold whatever the variance."
        )
        return [Notice("overdispersed", message)]
    return []
