"""How wide the intervals must be."""

import numpy as np
from scipy.special import ndtri

_COVERAGE_LIMITS = (0.935, 0.97)
_MIN_CALIBRATION_ROWS = 30


def calibration(errors: np.ndarray) -> np.ndarray:
    """
    The factor [P] for predictive standard deviations, from standardised held-out errors [N, P].

    It is the most likely one among those at which 95% intervals cover about 95% of the errors.
    """
    if len(errors) < _MIN_CALIBRATION_ROWS:
        return np.ones(errors.shape[1])
    limits = np.quantile(abs(errors), _COVERAGE_LIMITS, axis=0) / ndtri(0.975)
    return np.maximum(np.clip(np.sqrt(np.mean(errors**2, axis=0)), *limits), 0.01)
