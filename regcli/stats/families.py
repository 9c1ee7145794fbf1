"""The losses of linear models. `eta`, the linear predictor, has a row for each output and a column a row."""

from abc import ABC, abstractmethod

import numpy as np

from regcli.compute.arrays import Array


class Family(ABC):
    classifies = False
    estimates_scale = False

    @abstractmethod
    def predict(self, eta: Array) -> Array:
        """The mean of each row or, for classes, a row of probabilities for each class."""

    @abstractmethod
    def deviance(self, y: Array, eta: Array) -> Array: ...

    @abstractmethod
    def score(self, y: Array, eta: Array) -> Array:
        """Minus the derivative of half the deviance by eta."""

    def variance(self, mean: Array) -> Array:
        return np.ones_like(mean)

    def information(self, eta: Array) -> Array:
        """The expected second derivative of half the deviance, for each pair of outputs."""
        return np.ones_like(eta)[None]

    def curvature(self, y: Array, eta: Array) -> Array:
        """The observed second derivative, which differs only where the link is not canonical."""
        return self.information(eta)

    def information_slope(self, eta: Array, matrix: Array) -> Array:
        """The derivative by eta of trace(matrix · information), for each row, as Firth's penalty needs."""
        return np.zeros_like(eta)

    def saturated(self, y: Array, scale: float) -> Array:
        """Each row's log likelihood in a model that fits it perfectly."""
        return np.zeros_like(y)


class Gaussian(Family):
    estimates_scale = True

    def predict(self, eta: Array) -> Array:
        return np.asarray(eta[0])

    def deviance(self, y: Array, eta: Array) -> Array:
        return np.asarray((y - eta[0]) ** 2)

    def score(self, y: Array, eta: Array) -> Array:
        return np.asarray(y - eta)


class Poisson(Family):
    def predict(self, eta: Array) -> Array:
        return np.asarray(np.exp(eta[0]))

    def deviance(self, y: Array, eta: Array) -> Array:
        return np.asarray(2 * (y * (np.log(np.where(y > 0, y, 1)) - eta[0]) - y + np.exp(eta[0])))

    def score(self, y: Array, eta: Array) -> Array:
        return np.asarray(y - np.exp(eta))

    def variance(self, mean: Array) -> Array:
        return mean

    def information(self, eta: Array) -> Array:
        return np.asarray(np.exp(eta)[None])

    def information_slope(self, eta: Array, matrix: Array) -> Array:
        return np.asarray(np.exp(eta) * matrix[0])

    def saturated(self, y: Array, scale: float) -> Array:
        from scipy.special import gammaln, xlogy

        return np.asarray(xlogy(y, y) - y - gammaln(y + 1))


class Gamma(Family):
    estimates_scale = True

    def predict(self, eta: Array) -> Array:
        return np.asarray(np.exp(eta[0]))

    def deviance(self, y: Array, eta: Array) -> Array:
        log_ratio = np.log(y) - eta[0]
        return np.asarray(2 * (np.expm1(log_ratio) - log_ratio))

    def score(self, y: Array, eta: Array) -> Array:
        return np.asarray(y * np.exp(-eta) - 1)

    def variance(self, mean: Array) -> Array:
        return mean**2

    def curvature(self, y: Array, eta: Array) -> Array:
        return np.asarray((y * np.exp(-eta))[None])

    def saturated(self, y: Array, scale: float) -> Array:
        from scipy.special import gammaln

        shape = 1 / scale
        return np.asarray(shape * (np.log(shape) - 1) - gammaln(shape) - np.log(y))


def _sigmoid(eta: Array) -> Array:
    return np.asarray(1 / (1 + np.exp(-eta)))


class Binomial(Family):
    classifies = True

    def predict(self, eta: Array) -> Array:
        return _sigmoid(np.vstack([-eta, eta]))

    def deviance(self, y: Array, eta: Array) -> Array:
        against = (1 - 2 * y) * eta[0]
        return np.asarray(2 * (np.maximum(against, 0) + np.log1p(np.exp(-np.abs(against)))))

    def score(self, y: Array, eta: Array) -> Array:
        sign = 2 * y - 1
        return np.asarray(sign * _sigmoid(-sign * eta))

    def information(self, eta: Array) -> Array:
        odds = np.exp(-np.abs(eta))
        return np.asarray((odds / (1 + odds) ** 2)[None])

    def information_slope(self, eta: Array, matrix: Array) -> Array:
        return np.asarray(-np.tanh(eta / 2) * self.information(eta)[0] * matrix[0])


class Multinomial(Family):
    """With a reference, the first class's eta is fixed at zero and has no row."""

    classifies = True

    def __init__(self, reference: bool) -> None:
        self.skipped = int(reference)

    def _log_probabilities(self, eta: Array) -> Array:
        eta = np.vstack([np.zeros((self.skipped, eta.shape[1])), eta])
        eta -= eta.max(axis=0)
        return np.asarray(eta - np.log(np.exp(eta).sum(axis=0)))

    def predict(self, eta: Array) -> Array:
        return np.asarray(np.exp(self._log_probabilities(eta)))

    def deviance(self, y: Array, eta: Array) -> Array:
        return np.asarray(-2 * self._log_probabilities(eta)[y.astype(np.intp), np.arange(len(y))])

    def score(self, y: Array, eta: Array) -> Array:
        probabilities = self.predict(eta)
        return np.asarray(((y == np.arange(len(probabilities))[:, None]) - probabilities)[self.skipped :])

    def information(self, eta: Array) -> Array:
        shares = self.predict(eta)[self.skipped :]
        return np.asarray(shares[:, None] * (np.eye(len(shares))[:, :, None] - shares))

    def information_slope(self, eta: Array, matrix: Array) -> Array:
        shares = self.predict(eta)[self.skipped :]
        by_share = np.einsum("kkn->kn", matrix) - 2 * np.einsum("kln,ln->kn", matrix, shares)
        return np.asarray(shares * (by_share - (shares * by_share).sum(axis=0)))


FAMILIES: dict[str, Family] = {
    "gaussian": Gaussian(),
    "poisson": Poisson(),
    "gamma": Gamma(),
    "binomial": Binomial(),
    "multinomial": Multinomial(reference=True),
    "symmetric multinomial": Multinomial(reference=False),
}


def linear_predictor(x: Array, coefficients: Array) -> Array:
    """`coefficients` has a column for each output, and the intercepts in its first row."""
    eta: Array = coefficients[1:].T @ x.T
    eta += coefficients[0][:, None]
    return eta
