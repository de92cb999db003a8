"""Keras optimisers that keep each row of a variable on the unit sphere."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeAlias

import gpflow
import keras
import numpy as np
import tensorflow as tf
from gpflow.keras import tf_keras
from keras.optimizers.schedules import LearningRateSchedule

from gpflow_vish.sphere import update_rules
from gpflow_vish.sphere.spaces import FlatSpace, Space, Spheres
from gpflow_vish.sphere.validation import TensorLike, check_same_length, check_unit_length

Variable: TypeAlias = tf.Variable | keras.Variable
Keras2Schedule: TypeAlias = tf_keras.optimizers.schedules.LearningRateSchedule
LearningRate: TypeAlias = float | LearningRateSchedule | Keras2Schedule | Callable[[], float]
SphereVariable: TypeAlias = Variable | gpflow.Parameter | int


class _RiemannianOptimizer(keras.optimizers.Optimizer):
    """Decides which variables lie on the sphere, and applies a subclass's rule to them all."""

    def __init__(
        self,
        learning_rate: LearningRate,
        sphere_variables: Iterable[SphereVariable] | None,
        **kwargs: Any,
    ) -> None:
        for option in ("weight_decay", "use_ema"):
            if kwargs.get(option):
                raise ValueError(f"{option} is not supported: it would move points off the sphere.")
        super().__init__(learning_rate=_checked_rate(learning_rate), **kwargs)
        self._sphere_keys = None if sphere_variables is None else _sphere_keys(sphere_variables)
        self._has_checked_points = False

    @property
    def learning_rate(self) -> TensorLike:
        return super().learning_rate

    @learning_rate.setter
    def learning_rate(self, learning_rate: LearningRate) -> None:
        keras.optimizers.Optimizer.learning_rate.fset(self, _checked_rate(learning_rate))

    def build(self, variables: Sequence[Variable]) -> None:
        if self.built:
            return
        for key in self._sphere_keys or ():
            if isinstance(key, int) and not 0 <= key < len(variables):
                raise ValueError(
                    f"sphere_variables has {key}, but positions run from 0 to {len(variables) - 1}."
                )
        on_sphere = [self._is_on_sphere(*numbered) for numbered in enumerate(variables)]
        super().build(variables)
        self._on_sphere = on_sphere
        self._slots = list(map(self._add_slots, variables, on_sphere))

    def apply(
        self, grads: Sequence[Any], trainable_variables: Sequence[Variable] | None = None
    ) -> None:
        """
        Take a step. The first checks the points: `load_model` builds before it loads them.

        :param grads: a gradient for each variable.
        :param trainable_variables: those variables. By default, the ones that it was built for.
        """
        if not self._has_checked_points:
            with tf.init_scope():  # values can be read here even while a step is being traced
                self._check_points(trainable_variables)
            self._has_checked_points = True
        super().apply(grads, trainable_variables)

    @tf.autograph.experimental.do_not_convert
    def update_step(
        self, gradient: TensorLike | tf.IndexedSlices, variable: Variable, learning_rate: TensorLike
    ) -> None:
        position = self._get_variable_index(variable)  # Also of a replica's copy.
        on_sphere, slots = self._on_sphere[position], self._slots[position]
        rule, coefficients = self._rule(learning_rate)
        coefficients = [_cast(coefficient, variable.dtype) for coefficient in coefficients]
        if isinstance(gradient, tf.IndexedSlices) and variable.shape.rank > 1 and not slots:
            _update_rows(rule, _space(on_sphere), gradient, variable, coefficients)
            return
        # Momentum moves rows that have no gradient too, and the slices of a single point are not
        # points. In both cases a sparse gradient is made dense.
        gradient = _cast(gradient, variable.dtype)
        _check_gradient_shape(gradient, variable)
        targets = [variable, *slots]
        state: update_rules.Tensors = [tf.convert_to_tensor(target) for target in targets]
        if on_sphere:
            state = update_rules.compiled_sphere_step(rule, gradient, state, coefficients)
        else:
            state = rule(_space(on_sphere), gradient, state, coefficients)
        for target, value in zip(targets, state, strict=True):
            self.assign(target, value)

    def get_config(self) -> dict[str, Any]:
        config = super().get_config()
        if self._sphere_keys is not None:
            # Variables cannot be serialised, but their positions can.
            if not self.built:
                raise ValueError("Build an optimiser with sphere_variables before saving it.")
            config["sphere_variables"] = np.flatnonzero(self._on_sphere).tolist()
        return config

    def _check_points(self, variables: Sequence[Variable] | None) -> None:
        known = self._trainable_variables if self.built else variables
        for position, variable in enumerate(known or ()):
            if self._is_on_sphere(position, variable):
                _check_unit_rows(variable)

    def _is_on_sphere(self, position: int, variable: Variable) -> bool:
        keys = self._sphere_keys
        return keys is None or position in keys or _key(variable) in keys

    def _add_slots(self, variable: Variable, on_sphere: bool) -> list[keras.Variable]:
        raise NotImplementedError

    def _rule(self, learning_rate: TensorLike) -> tuple[update_rules.Rule, list[TensorLike]]:
        raise NotImplementedError


@keras.saving.register_keras_serializable("gpflow_vish")
class RiemannianSGD(_RiemannianOptimizer):
    """Gradient descent along geodesics, with momentum carried by parallel transport.

    :param learning_rate: a number from 0, a Keras 2 or Keras 3 schedule, or a callable.
    :param momentum: the share of the last step that is kept, in [0, 1).
    :param sphere_variables: the variables whose rows are points, or their positions among all
        the variables. The rest get ordinary SGD. By default every variable is on the sphere.
    :param kwargs: options of all Keras optimisers, such as `clipnorm`.
    """

    def __init__(
        self,
        learning_rate: LearningRate = 0.01,
        momentum: float = 0.0,
        *,
        sphere_variables: Iterable[SphereVariable] | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(learning_rate, sphere_variables, **kwargs)
        self.momentum = _checked_fraction("momentum", momentum)

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"momentum": self.momentum}

    def _add_slots(self, variable: Variable, on_sphere: bool) -> list[keras.Variable]:
        return [self.add_variable_from_reference(variable, "velocity")] if self.momentum else []

    def _rule(self, learning_rate: TensorLike) -> tuple[update_rules.Rule, list[TensorLike]]:
        if self.momentum:
            return update_rules.momentum_step, [learning_rate, self.momentum]
        return update_rules.descent_step, [learning_rate]


@keras.saving.register_keras_serializable("gpflow_vish")
class RiemannianAdam(_RiemannianOptimizer):
    """
    Adam along geodesics, with a transported first moment and one second moment per point.

    :param learning_rate: a number from 0, a Keras 2 or Keras 3 schedule, or a callable.
    :param beta_1: the decay of the first moment.
    :param beta_2: the decay of the second moment.
    :param epsilon: a floor under the root of the second moment.
    :param sphere_variables: the variables whose rows are points, or their positions among all the
        variables. The rest get Keras's Adam. By default every variable is on the sphere.
    :param kwargs: options of all Keras optimisers, such as `clipnorm`.
    """

    def __init__(
        self,
        learning_rate: LearningRate = 0.001,
        beta_1: float = 0.9,
        beta_2: float = 0.999,
        epsilon: float = 1e-7,
        *,
        sphere_variables: Iterable[SphereVariable] | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(learning_rate, sphere_variables, **kwargs)
        self.beta_1 = _checked_fraction("beta_1", beta_1)
        self.beta_2 = _checked_fraction("beta_2", beta_2)
        self.epsilon = _checked_positive("epsilon", epsilon)

    def get_config(self) -> dict[str, Any]:
        own = {"beta_1": self.beta_1, "beta_2": self.beta_2, "epsilon": self.epsilon}
        return super().get_config() | own

    def _add_slots(self, variable: Variable, on_sphere: bool) -> list[keras.Variable]:
        mean = self.add_variable_from_reference(variable, "mean")
        shape = (*variable.shape[:-1], 1) if on_sphere else variable.shape
        return [mean, self.add_variable(shape, dtype=variable.dtype, name=f"{mean.name}_square")]

    def _rule(self, learning_rate: TensorLike) -> tuple[update_rules.Rule, list[TensorLike]]:
        count = self.iterations + 1
        coefficients = [learning_rate, self.beta_1, self.beta_2, self.epsilon, count]
        return update_rules.adam_step, coefficients


@keras.saving.register_keras_serializable("gpflow_vish")
class _Keras2Schedule(LearningRateSchedule):
    """Keras 3 would take a Keras 2 schedule for a plain callable, and not pass it the step."""

    def __init__(self, schedule: Keras2Schedule | dict[str, Any]) -> None:
        if isinstance(schedule, dict):
            schedule = tf_keras.optimizers.schedules.deserialize(schedule)
        self._schedule = schedule

    def __call__(self, step: TensorLike) -> tf.Tensor:
        return self._schedule(tf.convert_to_tensor(step))

    def get_config(self) -> dict[str, Any]:
        return {"schedule": tf_keras.optimizers.schedules.serialize(self._schedule)}


def _update_rows(
    rule: update_rules.Rule,
    space: Space,
    gradient: tf.IndexedSlices,
    variable: tf.Variable,
    coefficients: update_rules.Tensors,
) -> None:
    """Step only the rows that have a gradient. Not compiled: their number changes each step."""
    # Each copy of a repeated row gets the row's total, which keeps shapes static for XLA.
    groups = tf.unique(gradient.indices).idx
    values = _cast(gradient.values, variable.dtype)
    totals = tf.gather(tf.math.unsorted_segment_sum(values, groups, tf.size(groups)), groups)
    (rows,) = rule(space, totals, [tf.gather(variable, gradient.indices)], coefficients)
    variable.scatter_update(tf.IndexedSlices(rows, gradient.indices))


def _space(on_sphere: bool) -> Space:
    return Spheres() if on_sphere else FlatSpace()


def _cast(value: TensorLike, dtype: tf.DType) -> tf.Tensor:
    return tf.cast(tf.convert_to_tensor(value, dtype_hint=dtype), dtype)


def _key(variable: Variable) -> object:
    """A hashable identity, the same for a Keras variable and the TensorFlow one inside it."""
    return (variable.value if isinstance(variable, keras.Variable) else variable).ref()


def _sphere_keys(variables: Iterable[SphereVariable]) -> frozenset[object]:
    if tf.is_tensor(variables) or isinstance(variables, keras.Variable):
        raise TypeError("sphere_variables must be a list: write sphere_variables=[variable].")
    return frozenset(map(_sphere_key, variables))


def _sphere_key(variable: SphereVariable) -> object:
    if isinstance(variable, int):
        return variable
    if isinstance(variable, gpflow.Parameter):
        if not np.array_equal(variable.numpy(), variable.unconstrained_variable.numpy()):
            raise ValueError("A Parameter in sphere_variables must not have a transform.")
        return _key(variable.unconstrained_variable)
    if not isinstance(variable, tf.Variable | keras.Variable):
        raise TypeError(
            f"sphere_variables must hold variables or Parameters, not {type(variable).__name__}."
        )
    return _key(variable)


def _check_unit_rows(variable: Variable) -> None:
    name, values = f"the variable {variable.name!r}", variable.numpy()
    try:
        check_same_length(**{name: values})
        check_unit_length(name, values)
    except ValueError as error:
        raise ValueError(
            f"{error} If it is an ordinary variable, list the others in sphere_variables."
        ) from None


def _check_gradient_shape(gradient: tf.Tensor, variable: tf.Variable) -> None:
    if not gradient.shape.is_compatible_with(variable.shape):
        raise ValueError(
            f"The gradient of {variable.name!r} must have shape {variable.shape}, "
            f"but has shape {gradient.shape}."
        )


def _checked_rate(rate: LearningRate) -> LearningRate:
    if isinstance(rate, tf_keras.optimizers.schedules.LearningRateSchedule):
        return _checked_rate(_Keras2Schedule(rate))
    if isinstance(rate, tf.Variable):
        return _checked_rate(rate.read_value)  # follows later assignments
    rate = rate if callable(rate) else float(rate)
    with tf.init_scope():
        first = rate(0) if isinstance(rate, LearningRateSchedule) else rate
        first = float(first() if callable(first) else first)
    if not 0 <= first < np.inf:  # a warm-up may start from zero
        raise ValueError(f"learning_rate must be positive or zero, and finite, but is {first}.")
    return rate


def _checked_positive(name: str, value: float) -> float:
    if not 0 < value < np.inf:
        raise ValueError(f"{name} must be positive and finite, but is {value}.")
    return float(value)


def _checked_fraction(name: str, value: float) -> float:
    if not 0 <= value < 1:
        raise ValueError(f"{name} must be at least 0 and below 1, but is {value}.")
    return float(value)
