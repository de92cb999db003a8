"""L-BFGS on GPflow parameters."""

from collections.abc import Callable, Sequence

import gpflow
import numpy as np
import tensorflow as tf
import tensorflow_probability as tfp
from scipy.optimize import Bounds, minimize

from gpflow_vish.progress import progress_bar


def maximise(
    objective: Callable[[], tf.Tensor],
    parameters: Sequence[gpflow.Parameter],
    num_rows: float,
    max_steps: int,
    description: str | None = None,
    prior_share: float = 1.0,
) -> None:
    """
    L-BFGS, eagerly: the work is in large products, so tracing would not pay for itself.

    Positive parameters move on a log scale. They often end up orders of magnitude from where they
    start, and GPflow's softplus makes that a long way.

    :param objective: a log likelihood of `num_rows` rows, to which the priors are added.
    :param prior_share: the share of all the rows that those are.
    :param description: of the progress bar, if there is to be one.
    """
    if not parameters:
        return
    with_priors = [parameter for parameter in parameters if parameter.prior is not None]
    variables = [parameter.unconstrained_variable for parameter in parameters]
    sizes = [variable.shape.num_elements() for variable in variables]
    is_log = np.repeat([type(p.transform) is tfp.bijectors.Softplus for p in parameters], sizes)

    def assign(point: np.ndarray) -> np.ndarray:
        """Set the variables, and return their derivatives with respect to `point`."""
        positive = np.exp(np.where(is_log, point, 0))
        slope = -np.expm1(-positive)  # Of the softplus.
        values = np.where(is_log, positive + np.log(slope), point)
        for variable, part in zip(variables, np.split(values, np.cumsum(sizes)), strict=False):
            variable.assign(part.reshape(variable.shape))
        return np.where(is_log, positive / slope, 1)

    def loss(point: np.ndarray) -> tuple[float, np.ndarray]:
        factors = assign(point)
        with tf.GradientTape() as tape:
            value = -(objective() + sum(p.log_prior_density() for p in with_priors) * prior_share)
            value /= max(num_rows, 1)
        gradients = tape.gradient(value, variables, unconnected_gradients="zero")
        return float(value), factors * _flatten(gradients)

    start = _flatten(variables)
    start = np.where(is_log, np.log(np.logaddexp(0, start) + 1e-300), start)
    with progress_bar(description or "", max_steps, "steps", bool(description)) as bar:
        result = minimize(
            loss,
            start,
            method="L-BFGS-B",
            jac=True,
            bounds=Bounds(*(start + np.where(is_log, 15, np.inf) * side for side in (-1, 1))),
            callback=lambda _: bar.update(),
            options={"maxiter": max_steps, "maxfun": 2 * max_steps, "ftol": 1e-5},
        )
    assign(result.x)


def _flatten(tensors: Sequence[tf.Tensor]) -> np.ndarray:
    return np.concatenate([np.ravel(tf.convert_to_tensor(t)) for t in tensors], dtype=float)
