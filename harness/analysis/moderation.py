"""Variances moderated across arms: each arm's own estimate, drawn towards what the other arms show.

The idea is limma's (Smyth, 2004). Here the prior also allows for outliers, and its centre and width are averaged over
rather than fitted, as a dozen arms of 3 seeds say little about either.
"""

import functools

import numpy as np
from scipy import special

# All in natural logarithms of a variance, and relative to the arms' median.
LOGS = np.linspace(-16, 16, 161)
CENTRES = np.linspace(-12, 12, 121)
WIDTHS = np.array([0.15, 0.4, 0.8, 1.5])  # from arms that are alike, to arms whose spreads often differ twofold
OUTLYING = (1, 5)  # above the centre: an outlier's seeds lie 1.6 to 12 times as far apart

DEGREES = np.geomspace(1e4, 0.5, 400)
VARIANCES_OF_LOGS = special.polygamma(1, DEGREES / 2)


def moderate(variances: np.ndarray, degrees: int, outlier_chances: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each arm's moderated variance, and its degrees of freedom.

    Each variance has `degrees`, and is of an arm's distance from the others. So two arms have only one between them.
    """
    arms, median = len(variances), np.exp(np.median(np.log(variances)))
    ratios = np.clip(variances / median, np.exp(-10), np.exp(10))[:, None] / np.exp(LOGS)
    likelihoods = np.exp(degrees / 2 * (np.log(ratios) + 1 - ratios))  # [arm, variance]
    typical, outlying = _priors()  # [centre and width, variance]

    least = outlier_chances.min()
    evidence = np.log(likelihoods @ ((1 - least) * typical + least * outlying).T + 1e-300)  # [arm, centre and width]
    from_others = special.softmax(evidence.sum(0) * (arms - 1) / arms - evidence, axis=1)
    chances = outlier_chances[:, None]
    posteriors = likelihoods * ((1 - chances) * (from_others @ typical) + chances * (from_others @ outlying))
    posteriors /= posteriors.sum(1, keepdims=True)

    # The scaled inverse chi-squared law with the same mean and variance of its logarithm, which gives a t test.
    mean = posteriors @ LOGS
    moderated_degrees = np.interp(posteriors @ LOGS**2 - mean**2, VARIANCES_OF_LOGS, DEGREES)
    halves = moderated_degrees / 2
    return median * np.exp(mean + special.digamma(halves)) / halves, moderated_degrees


@functools.cache
def _priors() -> tuple[np.ndarray, np.ndarray]:
    centres, widths = (values.reshape(-1, 1) for values in np.meshgrid(CENTRES, WIDTHS))
    above = LOGS - centres
    typical = special.softmax(-((above / widths) ** 2) / 2, axis=1)
    outlying = (above > OUTLYING[0] + 1e-6) & (above < OUTLYING[1] - 1e-6)
    return typical, outlying / outlying.sum(1, keepdims=True)
