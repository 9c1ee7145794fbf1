"""Each family, under every link that it allows, against its own likelihood as scipy gives it."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

from regcli.models.generalised.negbin import NegativeBinomial
from regcli.models.generalised.ordinal import Cumulative
from regcli.numerics.arrays import Batch
from regcli.numerics.categorical import Binomial, GroupedBinomial, Multinomial
from regcli.numerics.families import DISTRIBUTIONS, GAUSSIAN, Family, Gamma, Poisson
from regcli.numerics.links import LINKS, Identity, Log, Logit, Probit

MEANS = {
    "identity": lambda eta: eta,
    "log": np.exp,
    "logit": special.expit,
    "probit": stats.norm.cdf,
    "cloglog": stats.gumbel_l.cdf,
}
"""The inverse of every link, written without regcli."""

ETA = np.array([[0.3, 1.5, 1.2, 0.8]])
SIGNED_ETA = np.array([[0.3, 1.5, -1.2, -6.0]])
STEP = 1e-5
TRIALS = 4
THETA = 1.5
COUNTS = np.array([0.0, 1, 7, 30])


@dataclass(frozen=True)
class Case:
    family: Family
    y: np.ndarray
    eta: np.ndarray
    log_likelihood: Callable[[np.ndarray, np.ndarray], np.ndarray]
    """It takes the target and the mean, and gives a value for each row."""
    support: np.ndarray | None = None
    """The values that hold nearly all the probability, where they can be listed."""
    weight: float = 1.0

    def log_likelihood_at(self, y, eta):
        return self.log_likelihood(y, MEANS[self.family.link.name](eta[0]))

    def __str__(self):
        return f"{self.family.distribution}-{self.family.link.name}"


def links_of(family_type):
    return [link() for link in LINKS.values() if issubclass(link, family_type.links)]


def of_trials(share, mean):
    return stats.binom.logpmf(share * TRIALS, TRIALS, mean)


def of_negative_binomial(y, mean):
    return stats.nbinom.logpmf(y, THETA, THETA / (THETA + mean))


def of_gamma(y, mean):
    return stats.gamma.logpdf(y, 1, scale=mean)


def list_cases():
    counts = np.arange(300.0)
    shares = np.arange(TRIALS + 1) / TRIALS
    yield Case(GAUSSIAN, COUNTS, SIGNED_ETA, stats.norm.logpdf)
    for link in links_of(Poisson):
        yield Case(Poisson(link), COUNTS, ETA, stats.poisson.logpmf, counts)
    for link in links_of(Gamma):
        yield Case(Gamma(link), COUNTS + 1, ETA, of_gamma)
    for link in links_of(NegativeBinomial):
        yield Case(NegativeBinomial(link, THETA), COUNTS, ETA, of_negative_binomial, counts)
    for link in links_of(Binomial):
        yield Case(
            Binomial(link), np.array([0.0, 1, 0, 1]), SIGNED_ETA, stats.bernoulli.logpmf, np.arange(2.0)
        )
    for link in links_of(GroupedBinomial):
        yield Case(GroupedBinomial(link), np.array([0, 0.25, 1, 0.5]), SIGNED_ETA, of_trials, shares, TRIALS)


CASES = list(list_cases())
each_case = pytest.mark.parametrize("case", CASES, ids=str)
each_probability_link = pytest.mark.parametrize("link", links_of(Binomial), ids=lambda link: link.name)

SEVERAL_CLASSES = [
    Multinomial(Logit(), reference=True),
    Multinomial(Logit(), reference=False),
    Cumulative(Logit()),
]
CLASS_ETA = np.array([[2.0, 0.5, -1], [0.3, -0.2, -2.5], [-1, -0.9, -4]])
CLASSES = np.array([2.0, 0, 1])


def test_every_distribution_has_a_case():
    families = [*(case.family for case in CASES), *SEVERAL_CLASSES]
    assert {family.distribution for family in families} == set(DISTRIBUTIONS)


@pytest.mark.parametrize("name", LINKS)
def test_a_link_and_its_inverse(name):
    link = LINKS[name]()
    mean_of = MEANS[name]
    assert_allclose(link.mean(SIGNED_ETA), mean_of(SIGNED_ETA), 1e-12)
    assert link.of(float(mean_of(0.4))) == pytest.approx(0.4)
    assert_allclose(link.slope(ETA), (mean_of(ETA + STEP) - mean_of(ETA - STEP)) / (2 * STEP), 1e-7)


@each_case
def test_the_deviance_gives_the_likelihood(case):
    size = len(case.y)
    rows = Batch(np.empty((size, 0)), case.y, np.full(size, case.weight), np.arange(size))
    deviance = rows.total(case.family.deviance(case.y, case.eta))
    saturated = case.family.saturated(rows, 1.0)
    if case.family is GAUSSIAN:  # least squares works out its own likelihood
        saturated = size * stats.norm.logpdf(0)
    assert saturated - deviance / 2 == pytest.approx(
        case.log_likelihood_at(case.y, case.eta).sum(), rel=1e-10
    )


@each_case
def test_the_score_is_the_likelihoods_slope(case):
    rise = case.log_likelihood_at(case.y, case.eta + STEP) - case.log_likelihood_at(case.y, case.eta - STEP)
    assert_allclose(case.weight * case.family.score(case.y, case.eta)[0], rise / (2 * STEP), 1e-7)


@each_case
def test_the_curvature_is_the_scores_fall(case):
    fall = case.family.score(case.y, case.eta - STEP) - case.family.score(case.y, case.eta + STEP)
    assert_allclose(case.family.curvature(case.y, case.eta)[0], fall / (2 * STEP), 1e-7, 1e-9)


@pytest.mark.parametrize("case", [case for case in CASES if case.support is not None], ids=str)
def test_the_information_is_the_variance_of_the_score(case):
    for value in case.eta[0]:
        eta = np.full((1, len(case.support)), value)
        probabilities = np.exp(case.log_likelihood_at(case.support, eta))
        scores = case.weight * case.family.score(case.support, eta)[0]
        information = case.weight * case.family.information(case.support, eta)[0, 0]
        assert probabilities @ scores == pytest.approx(0, abs=1e-9)
        assert_allclose(information, probabilities @ scores**2, 1e-8)


@each_probability_link
def test_two_classes_share_all_the_probability(link):
    mean = MEANS[link.name](SIGNED_ETA[0])
    assert_allclose(Binomial(link).predict(SIGNED_ETA), [1 - mean, mean], 1e-10)


@each_probability_link
def test_a_row_far_on_the_wrong_side_still_pulls(link):
    family = Binomial(link)
    y = np.array([1.0, 0, 1])
    eta = np.array([[-300.0, 300, 300]])
    assert np.isfinite(family.deviance(y, eta)).all()
    assert np.isfinite(family.information(y, eta)).all()
    assert list(np.sign(family.score(y, eta)[0].round())) == [1, -1, 0]


@pytest.mark.parametrize("family", SEVERAL_CLASSES, ids=lambda family: family.distribution)
def test_several_classes_have_the_deviance_of_their_probabilities(family):
    if isinstance(family, Cumulative):
        expected = -np.diff(special.expit(CLASS_ETA), axis=0, prepend=1, append=0)
    elif family.reference:
        expected = special.softmax(np.vstack([np.zeros(3), CLASS_ETA]), axis=0)
    else:
        expected = special.softmax(CLASS_ETA, axis=0)
    assert_allclose(family.predict(CLASS_ETA), expected)
    assert_allclose(family.deviance(CLASSES, CLASS_ETA), -2 * np.log(expected[CLASSES.astype(int), range(3)]))


@pytest.mark.parametrize(
    ("family_type", "link"), [(Cumulative, Probit()), (Binomial, Log()), (GroupedBinomial, Identity())]
)
def test_a_family_refuses_a_link_that_its_formulas_do_not_hold_for(family_type, link):
    with pytest.raises(ValueError, match="cannot take"):
        family_type(link)
