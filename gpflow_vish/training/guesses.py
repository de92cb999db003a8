"""A first guess of the latent function, from the targets alone, for any likelihood."""

import gpflow
import numpy as np
import tensorflow as tf
from scipy.special import softmax

from gpflow_vish.data import Batch

ADDITIVE = gpflow.likelihoods.Gaussian, gpflow.likelihoods.StudentT
"""Under these likelihoods the latent function is in the targets' own units."""

_VALUES = np.linspace(-20, 20, 161)
_PRIOR_VARIANCE = 9.0


def guess_latents(likelihood: gpflow.likelihoods.Likelihood, batch: Batch) -> Batch:
    """
    The rows, with each target replaced by the mean latent value that it implies under a wide prior.

    If the likelihood has several latent functions for a target, the first is taken to be its mean.
    """
    is_scalar = isinstance(likelihood, gpflow.likelihoods.ScalarLikelihood)
    if isinstance(likelihood, gpflow.likelihoods.SwitchedLikelihood):
        return batch._replace(Y=batch.Y[:, :-1])  # The last column only says which part applies.
    if isinstance(likelihood, ADDITIVE) or not is_scalar:
        return batch
    # A target's guess does not depend on its row, so it is found at up to 1,000 of its quantiles.
    targets = np.unique(np.quantile(batch.Y, np.linspace(0, 1, 1000), method="nearest"))
    Y, F = (
        tf.constant(a.reshape(-1, 1), gpflow.default_float()) for a in np.meshgrid(targets, _VALUES)
    )
    X = tf.repeat(tf.constant(batch.X[:1], F.dtype), len(F), axis=0)
    log_probs = np.nan_to_num(likelihood.log_prob(X, F, Y).numpy(), nan=-1e300, neginf=-1e300)
    log_probs = log_probs.reshape(len(_VALUES), -1) - _VALUES[:, None] ** 2 / (2 * _PRIOR_VARIANCE)
    return batch._replace(Y=np.interp(batch.Y, targets, _VALUES @ softmax(log_probs, axis=0)))
