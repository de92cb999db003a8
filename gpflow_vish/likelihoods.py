"""The classifier's likelihoods, with their probabilities in NumPy too."""

import gpflow
import numpy as np
import tensorflow as tf
from gpflow.base import MeanAndVariance, TensorType
from scipy.linalg import hadamard
from scipy.special import expit, softmax

from gpflow_vish.checks import check_integer, check_rows

_HERMITE = np.polynomial.hermite_e.hermegauss(20)  # The rule that GPflow integrates with.


def _rule(num_classes: int) -> np.ndarray:
    """Equally weighted points [S, L] that stand for a standard normal."""
    signs = hadamard(2 ** int(np.ceil(np.log2(max(num_classes, 8)))))[:, :num_classes]
    return np.concatenate([signs, -signs])


def class_probabilities(mean: np.ndarray, stddev: np.ndarray) -> np.ndarray:
    """
    The probabilities of the classes: under `Logistic` if L is 1, and else under `Softmax`.

    :param mean: the latent means [N, L].
    :param stddev: their standard deviations [N, L].
    :return: [N, classes].
    """
    if mean.shape[1] == 1:
        points, weights = _HERMITE
        rarer = expit(stddev * points - abs(mean)) @ weights[:, None] / weights.sum()
        return np.where(mean * [-1, 1] < 0, rarer, 1 - rarer)
    points = _rule(mean.shape[1])
    total = np.zeros_like(mean)
    for point in points:
        total += softmax(mean + stddev * point, axis=1)
    return total / len(points)


class Logistic(gpflow.likelihoods.ScalarLikelihood):
    """
    Labels 0 and 1. Unlike GPflow's `Bernoulli`, it has no floor under a rare class's odds.

    :param kwargs: the arguments of GPflow's `ScalarLikelihood`, such as `quadrature`.
    """

    def _scalar_log_prob(self, X: TensorType, F: TensorType, Y: TensorType) -> tf.Tensor:
        # As in GPflow, any label but 1 is the other class, so -1 and 1 will do.
        return -tf.math.softplus(tf.where(tf.cast(Y, F.dtype) == 1, -F, F))

    def _conditional_mean(self, X: TensorType, F: TensorType) -> tf.Tensor:
        return tf.sigmoid(F)

    def _conditional_variance(self, X: TensorType, F: TensorType) -> tf.Tensor:
        return tf.sigmoid(F) * tf.sigmoid(-F)


class Softmax(gpflow.likelihoods.Likelihood):
    """
    `gpflow.likelihoods.Softmax` with a fixed rule in place of fresh random draws.

    The rule's points are the rows of a Hadamard matrix and their negatives. It is exact for
    polynomials of degree 3, and has 16 points for up to eight classes.

    :param num_classes: the number of classes, each of which has a latent function.
    """

    def __init__(self, num_classes: int) -> None:
        super().__init__(input_dim=None, latent_dim=num_classes, observation_dim=1)
        self.num_classes = check_integer("num_classes", num_classes, 2)
        self._points = _rule(num_classes)

    def _log_prob(self, X: TensorType, F: TensorType, Y: TensorType) -> tf.Tensor:
        if Y.shape[-1] not in (None, 1):
            raise ValueError(f"Y must be one column of labels, but has {Y.shape[-1]}.")
        is_label = tf.cast(Y, F.dtype) == tf.range(self.num_classes, dtype=F.dtype)
        problem = f"the label is not a whole number from 0 to {self.num_classes - 1}."
        check_rows(tf.reshape(tf.reduce_any(is_label, -1), [-1]), problem)
        chosen = tf.cast(is_label, F.dtype)
        return tf.reduce_sum(chosen * F, -1) - tf.reduce_logsumexp(F, -1)

    def _conditional_mean(self, X: TensorType, F: TensorType) -> tf.Tensor:
        return tf.nn.softmax(F)

    def _variational_expectations(
        self, X: TensorType, Fmu: TensorType, Fvar: TensorType, Y: TensorType
    ) -> tf.Tensor:
        return tf.reduce_mean(self._log_prob(X, self._nodes(Fmu, Fvar), Y), 0)

    def _predict_log_density(
        self, X: TensorType, Fmu: TensorType, Fvar: TensorType, Y: TensorType
    ) -> tf.Tensor:
        log_probs = self._log_prob(X, self._nodes(Fmu, Fvar), Y)
        return tf.reduce_logsumexp(log_probs, 0) - np.log(len(self._points))

    def _predict_mean_and_var(
        self, X: TensorType, Fmu: TensorType, Fvar: TensorType
    ) -> MeanAndVariance:
        mean = tf.reduce_mean(tf.nn.softmax(self._nodes(Fmu, Fvar)), 0)
        return mean, mean * (1 - mean)

    def _nodes(self, Fmu: TensorType, Fvar: TensorType) -> tf.Tensor:
        """Latent values [S, batch..., L]."""
        Fmu = tf.convert_to_tensor(Fmu)
        points = self._points.reshape(-1, *[1] * (Fmu.shape.rank - 1), self.num_classes)
        return Fmu + tf.sqrt(Fvar) * points
