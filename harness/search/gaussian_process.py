"""Gaussian-process regression: a Matérn 5/2 kernel over a trend whose coefficients are uncertain too.

scikit-learn's has no priors on its lengths and no trend, and a search of a few dozen trials needs both. Optuna's is
private, and sees only complete trials.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy import linalg, optimize

# The log-normal priors, as a median and a deviation, for inputs that span about 1 and targets of variance 1.
LENGTH, SIGNAL, NOISE = (1.5, 0.7), (1.0, 1.0), (0.03, 1.5)
FIT_STEPS = 12
FIT_REACH = 4.0  # from each prior's median, in natural logarithms


class Inputs(NamedTuple):
    features: np.ndarray  # [point, feature]
    trend: np.ndarray  # [point, term]; each term's coefficient has a standard normal prior


class Kernel(NamedTuple):
    lengths: np.ndarray  # for each feature
    signal: float  # variances
    noise: float

    def between(self, one: Inputs, other: Inputs) -> np.ndarray:
        correlations, _ = _matern(one.features / self.lengths, other.features / self.lengths)
        return np.asarray(self.signal * correlations + one.trend @ other.trend.T)


@dataclass(frozen=True)
class GaussianProcess:
    kernel: Kernel
    inputs: Inputs
    whitener: np.ndarray  # the inverse of the covariance's Cholesky factor
    whitened: np.ndarray  # the targets

    @classmethod
    def given(cls, kernel: Kernel, inputs: Inputs, targets: np.ndarray) -> Self:
        whitener = _whitener(kernel.between(inputs, inputs), kernel.noise)
        return cls(kernel, inputs, whitener, whitener @ targets)

    def predict(self, inputs: Inputs) -> tuple[np.ndarray, np.ndarray]:
        """The mean and the deviation at each point, without the noise."""
        explained = self.kernel.between(inputs, self.inputs) @ self.whitener.T
        variances = self.kernel.signal + (inputs.trend**2).sum(1) - (explained**2).sum(1)
        return explained @ self.whitened, np.sqrt(variances.clip(min=1e-12))

    def with_its_means_at(self, inputs: Inputs) -> Self:
        """As if it had seen there just what it expects, which whitens to 0."""
        joined = Inputs(*map(np.vstack, zip(self.inputs, inputs, strict=True)))
        whitener = _whitener(self.kernel.between(joined, joined), self.kernel.noise)
        return type(self)(self.kernel, joined, whitener, np.pad(self.whitened, (0, len(inputs.features))))

    def covariance(self, inputs: Inputs) -> np.ndarray:
        explained = self.kernel.between(inputs, self.inputs) @ self.whitener.T
        return np.asarray(self.kernel.between(inputs, inputs) - explained @ explained.T)


def fit_kernel(inputs: Inputs, targets: np.ndarray, owners: np.ndarray) -> Kernel:
    """The most probable one. Features with the same number in `owners` share a length."""
    medians, deviations = np.array([LENGTH] * (owners.max() + 1) + [SIGNAL, NOISE]).T
    start = np.log(medians)
    of_trend = inputs.trend @ inputs.trend.T

    def kernel_of(logs: np.ndarray) -> Kernel:
        return Kernel(np.exp(logs[owners]), *np.exp(logs[-2:]))

    def loss(logs: np.ndarray) -> tuple[float, np.ndarray]:
        """The negative log posterior, and its gradient (Rasmussen and Williams, equation 5.9)."""
        kernel = kernel_of(logs)
        scaled = inputs.features / kernel.lengths
        correlations, slopes = _matern(scaled, scaled)
        whitener = _whitener(kernel.signal * correlations + of_trend, kernel.noise)
        inverse = whitener.T @ whitener
        weights = inverse @ targets
        by_covariance = (inverse - np.outer(weights, weights)) / 2
        by_distance = by_covariance * slopes * kernel.signal
        # For each feature, the sum of by_distance[i, j] * (scaled[i] - scaled[j]) ** 2.
        by_length = 2 * (by_distance.sum(1) @ scaled**2 - (scaled * (by_distance @ scaled)).sum(0))
        by_signal = (by_covariance * correlations).sum() * kernel.signal
        gradient = np.append(np.bincount(owners, by_length), [by_signal, np.trace(by_covariance) * kernel.noise])
        surprise = (logs - start) / deviations
        value = targets @ weights / 2 - np.log(whitener.diagonal()).sum() + surprise @ surprise / 2
        return value, gradient + surprise / deviations

    bounds = optimize.Bounds(start - FIT_REACH, start + FIT_REACH)
    fitted = optimize.minimize(loss, start, jac=True, method="L-BFGS-B", bounds=bounds, options={"maxiter": FIT_STEPS})
    return kernel_of(fitted.x)


def _matern(one: np.ndarray, other: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each pair's correlation, and its derivative by a log length for each unit of squared distance along it."""
    squares = (one**2).sum(1)[:, None] + (other**2).sum(1) - 2 * one @ other.T
    distances = np.sqrt(5 * squares.clip(min=0))
    decay = np.exp(-distances)
    return (1 + distances + distances**2 / 3) * decay, 5 / 3 * (1 + distances) * decay


def _whitener(covariance: np.ndarray, noise: float) -> np.ndarray:
    factor = linalg.cholesky(covariance + noise * np.eye(len(covariance)), lower=True, check_finite=False)
    return np.asarray(linalg.lapack.dtrtri(factor, lower=True)[0])
