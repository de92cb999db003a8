"""An automatic fit as a GPflow model in the user's own units."""

from collections.abc import Callable

import gpflow
import numpy as np
import tensorflow as tf
from gpflow.base import InputData, MeanAndVariance, TensorType
from gpflow.utilities import assert_params_false

from gpflow_vish.arrays import as_float64, flatten_rows
from gpflow_vish.automatic.adopted import in_float64
from gpflow_vish.automatic.candidate import Prediction
from gpflow_vish.automatic.posterior import Posterior
from gpflow_vish.automatic.result import Fitted, Result
from gpflow_vish.automatic.unknowns import Unknowns
from gpflow_vish.inference import sample_posterior
from gpflow_vish.projections import check_inputs


class RawModel(gpflow.models.GPModel):
    """
    The predictions of a fit, in float64, as differentiable functions of its raw inputs.

    For values, f is in the target's units. For counts it is the log rate, and for labels the log
    odds. The fit is fixed, so there is nothing to train.
    """

    def __init__(self, fitted: Fitted) -> None:
        with in_float64():
            self._fit = _TensorFit(fitted)
            model, family = self._fit.model, fitted.result.posterior.family
            noise = _Noise(self._fit)
            likelihood = (
                gpflow.likelihoods.Gaussian(noise, variance_lower_bound=1e-300)
                if family.is_continuous
                else model.likelihood
            )
            super().__init__(model.kernel, likelihood, num_latent_gps=model.num_latent_gps)
        gpflow.set_trainable(self, False)

    @property
    def result(self) -> Result:
        """The fit, which knows the raw columns. The kernel knows only the scaled ones."""
        return self._fit.result

    def maximum_log_likelihood_objective(self) -> tf.Tensor:
        raise TypeError("This model's fit is fixed. Fit the estimator again instead.")

    def predict_f(
        self, Xnew: InputData, full_cov: bool = False, full_output_cov: bool = False
    ) -> MeanAndVariance:
        """As in GPflow. With `full_cov`, Xnew must be one matrix [N, D]."""
        assert_params_false(self.predict_f, full_output_cov=full_output_cov)
        if full_cov:
            return self._fit.joint(as_float64(Xnew))
        mean, variance, own, _ = self._fit.moments(Xnew)
        return mean, variance + own

    def sample_functions(
        self, num_samples: int, num_waves: int, rng: np.random.Generator
    ) -> Callable[[InputData], tf.Tensor]:
        """What `vish.sample_posterior` gives: the scaled model's draws, at the calibrated width."""
        fit = self._fit
        with in_float64():
            scaled_draws = sample_posterior(fit.model, num_samples, num_waves=num_waves, seed=rng)

        def functions(X: InputData) -> tf.Tensor:
            scaled = fit.scaled(X)[0]
            centre, spread = fit.model.predict_f(scaled)
            errors = (scaled_draws(scaled) - centre) / tf.sqrt(spread + 1e-300)  # [S, n, L]
            errors = tf.einsum("...ls->s...l", _like(X, tf.einsum("snl->nls", errors)))
            mean, variance = self.predict_f(X)
            return tf.einsum("s...nl->...snl", mean + tf.sqrt(variance) * errors)

        return functions


class _TensorFit:
    """The estimator's own steps around its scaled model. TensorFlow does not look inside this."""

    def __init__(self, fitted: Fitted) -> None:
        self.result, self.model = fitted.result, fitted.result.new_model()
        self._targets = fitted.result.transform.targets
        self._factor = fitted.targets.spread / self._targets.spread  # Of the model's own units.

    def scaled(self, X: InputData) -> tuple[tf.Tensor, Unknowns]:
        X, inputs = flatten_rows(as_float64(X)), self.result.transform.inputs
        inputs.check_width(X)
        X = tf.ensure_shape(X, [None, inputs.input_width])
        check_inputs(tf.transpose(tf.where(tf.math.is_nan(X), tf.zeros_like(X), X)))
        return self.result.marginals.unknowns(X)

    def moments(self, X: InputData) -> list[tf.Tensor]:
        """[batch..., N, L] each: the mean, the variance, that of the unknowns, and the noise."""
        (scaled, unknowns), posterior = self.scaled(X), self.result.posterior
        (mean, variance), own = self.model.predict_f(scaled), unknowns.variance()
        mean, noise = mean * self._factor, posterior.nugget(scaled)
        if isinstance(posterior, Posterior):
            prediction = Prediction(mean, variance, noise, _scatter(posterior, scaled))
            variance, noise = posterior.calibrated(scaled, prediction)
        if isinstance(self.model.likelihood, gpflow.likelihoods.Poisson):
            mean -= own / 2  # As in `Marginals.log_rate`.
        spread = self._targets.spread
        variances = ((part + 0 * mean) * spread**2 for part in (variance, own, noise))
        return [_like(X, part) for part in (self._targets.mean + spread * mean, *variances)]

    def joint(self, X: tf.Tensor) -> MeanAndVariance:
        if X.shape.rank != 2:
            raise ValueError(f"With full_cov, X must have shape [N, D], not {X.shape}.")
        (mean, variance, _, _), (scaled, unknowns) = self.moments(X), self.scaled(X)
        covariance = self.model.predict_f(scaled, full_cov=True)[1]
        ratios = tf.sqrt(tf.transpose(variance) / (tf.linalg.diag_part(covariance) + 1e-300))
        covariance *= ratios[:, None] * ratios[..., None]
        added = tf.transpose(unknowns.shared_covariance()) + tf.linalg.diag(unknowns.missing[:, 0])
        return mean, covariance + added * self._targets.spread[:, None, None] ** 2


class _Noise(gpflow.functions.Function):
    def __init__(self, fit: _TensorFit) -> None:
        super().__init__()
        self._fit = fit

    def __call__(self, X: TensorType) -> tf.Tensor:
        return self._fit.moments(X)[3]


def _scatter(posterior: Posterior, X: tf.Tensor) -> tf.Tensor:
    """That of the neighbours, which gradients take as constant."""
    if posterior.widths.prior_weight == np.inf:
        return tf.zeros(0)
    scatter = tf.numpy_function(
        lambda X: posterior.candidate.predict(X).scatter, [tf.stop_gradient(X)], tf.float64
    )
    return tf.ensure_shape(scatter, [None, posterior.candidate.rows.Y.shape[1] + 1])


def _like(X: InputData, values: tf.Tensor) -> tf.Tensor:
    """Values [n, ...] for the rows of X, with the leading axes that X has."""
    if len(np.shape(X)) == 2:
        return values
    shape = tf.concat([tf.shape(X)[:-1], tf.shape(values)[1:]], 0)
    return tf.ensure_shape(tf.reshape(values, shape), [*np.shape(X)[:-1], *values.shape[1:]])
