import functools
import subprocess
import sys
from functools import partial

import gpflow
import keras
import numpy as np
import pytest
import tensorflow as tf
from gpflow.keras import tf_keras
from numpy.testing import assert_allclose, assert_array_equal

from gpflow_vish import sphere

from .reference import E1, E2, on_circle, rotate, tangent, unit

OPTIMIZERS = {
    "sgd": sphere.RiemannianSGD,
    "momentum": functools.partial(sphere.RiemannianSGD, momentum=0.5),
    "adam": sphere.RiemannianAdam,
}
KERAS_OPTIMIZERS = {
    "sgd": keras.optimizers.SGD,
    "momentum": functools.partial(keras.optimizers.SGD, momentum=0.5),
    "adam": keras.optimizers.Adam,
}
RATE = 0.125  # exact in float32, in which Keras stores it


@pytest.fixture(params=OPTIMIZERS)
def name(request):
    return request.param


@pytest.fixture
def points(rng):
    return unit(rng.normal(size=(4, 3)))


def train(optimizer, start, gradients, wrap=lambda step: step):
    variable = tf.Variable(start)
    step = wrap(lambda gradient: optimizer.apply_gradients([(gradient, variable)]))
    for gradient in gradients:
        step(gradient)
    return variable.numpy()


def train_by_rotations(name, x, gradients):
    moment, mean_square = np.zeros_like(x), 0
    for count, gradient in enumerate(gradients, start=1):
        gradient = tangent(x, gradient)
        if name == "adam":
            moment = 0.9 * moment + 0.1 * gradient
            mean_square = 0.999 * mean_square + 0.001 * np.sum(gradient**2, -1, keepdims=True)
            correction = np.sqrt(1 - 0.999**count) / (1 - 0.9**count)
            step = -RATE * correction * moment / (np.sqrt(mean_square) + 1e-7)
        else:
            step = moment = (0.5 if name == "momentum" else 0) * moment - RATE * gradient
        x, moment = rotate(x, step, x), rotate(x, step, moment)
    return x


def test_steps_match_rotation_matrices(rng, name, ambient_dim, dtype, atol):
    start = unit(rng.normal(size=(4, ambient_dim)))
    # From no gradient at all to steps of about a whole turn.
    scales = np.array([0, 1e-2, 1, 8])[:, None]
    gradients = scales * unit(rng.normal(size=(3, *start.shape)))
    gradients[-1] *= 6
    end = train(OPTIMIZERS[name](RATE), start.astype(dtype), gradients.astype(dtype))
    assert_allclose(end, train_by_rotations(name, start, gradients), atol=atol)


@pytest.mark.parametrize("jit_compile", [False, True])
def test_compiled_sparse_steps_match_eager_dense_ones(rng, name, points, jit_compile):
    rows = tf.constant([[0, 2, 0], [1, 1, 3]])
    sparse = [
        tf.IndexedSlices(tf.constant(rng.normal(size=(3, 3))), r, tf.shape(points)) for r in rows
    ]
    dense = [tf.convert_to_tensor(gradient) for gradient in sparse]
    end = train(OPTIMIZERS[name](RATE), points, sparse, tf.function(jit_compile=jit_compile))
    assert_allclose(end, train(OPTIMIZERS[name](RATE), points, dense), atol=1e-14)


def test_a_sparse_gradient_of_a_single_point_moves_all_its_coordinates():
    gradient = tf.IndexedSlices(tf.constant([-1.0], tf.float64), tf.constant([1]), tf.constant([3]))
    end = train(sphere.RiemannianSGD(RATE), E1, [gradient])
    assert_allclose(end, [np.cos(RATE), np.sin(RATE), 0])


def test_ordinary_variables_follow_keras(rng, name):
    start, *gradients = rng.normal(size=(4, 5)).astype(np.float32)
    end = train(OPTIMIZERS[name](RATE, sphere_variables=[]), start, gradients)
    assert_allclose(end, train(KERAS_OPTIMIZERS[name](RATE), start, gradients), atol=1e-5)


def test_finds_the_leading_eigenvector(rng, name):
    basis = np.linalg.qr(rng.normal(size=(6, 6)))[0]
    matrix = basis * np.linspace(2, 0, 6) @ basis.T
    x = tf.Variable(unit(rng.normal(size=6)))
    optimizer = OPTIMIZERS[name](0.05)

    @tf.function(jit_compile=True)
    def step():
        with tf.GradientTape() as tape:
            loss = -tf.einsum("i,ij,j->", x, matrix, x)
        optimizer.apply_gradients([(tape.gradient(loss, x), x)])

    for _ in range(400):
        step()
    assert_allclose(np.abs(x.numpy() @ basis), np.eye(6)[0], atol=1e-5)


def test_long_float32_runs_keep_unit_length_and_depend_on_momentum(points):
    def run(momentum):
        x = tf.Variable(points, dtype=tf.float32)
        optimizer = sphere.RiemannianSGD(0.01, momentum)
        optimizer.build([x])

        @tf.function(jit_compile=True)
        def steps():
            for step in tf.range(100_000.0):
                optimizer.apply_gradients([(tf.sin(step + 3 * tf.roll(x, 1, -1)), x)])

        steps()
        assert optimizer.iterations == 100_000
        return x.numpy()

    ends = run(0.5), run(0.9)
    assert_allclose(np.linalg.norm(ends, axis=-1), 1, atol=3e-7)
    assert np.abs(ends[0] - ends[1]).max() > 0.01


def test_a_start_on_a_data_point_gives_a_finite_step(name, points):
    x = tf.Variable(points[0])
    with tf.GradientTape() as tape:
        loss = tf.reduce_mean(sphere.distance(x, points))
    OPTIMIZERS[name](0.01).apply_gradients([(tape.gradient(loss, x), x)])
    assert 0 < sphere.distance(x, points[0]) <= 0.01


@pytest.mark.parametrize("library", [keras, tf_keras])
def test_schedules_of_both_keras_versions(library):
    schedule = library.optimizers.schedules.ExponentialDecay(0.5, 1, 0.5)
    optimizer = sphere.RiemannianSGD.from_config(sphere.RiemannianSGD(schedule).get_config())
    x = tf.Variable(on_circle(0))
    step = tf.function(lambda: optimizer.apply_gradients([(tf.stack([x[1], -x[0]]), x)]))
    for _ in range(3):
        step()
    assert_allclose(x, on_circle(np.degrees(0.5 + 0.25 + 0.125)), atol=1e-7)


def test_a_variable_learning_rate_is_followed():
    rate = tf.Variable(1.0)
    optimizer = sphere.RiemannianSGD(rate)
    rate.assign(0.5)
    assert_allclose(train(optimizer, on_circle(0), [[0, -1]]), [np.cos(0.5), np.sin(0.5)])


def test_training_resumes_from_a_checkpoint(rng, name, points, tmp_path):
    gradients = rng.normal(size=(4, *points.shape))
    for stage, restore in (gradients[:2], False), (gradients[2:], True):
        x = tf.Variable(points)
        optimizer = OPTIMIZERS[name](RATE, sphere_variables=[x])
        checkpoint = tf.train.Checkpoint(x=x, optimizer=optimizer)
        if restore:
            checkpoint.read(str(tmp_path / "state"))
        for gradient in stage:
            optimizer.apply_gradients([(gradient, x)])
        if not restore:
            checkpoint.write(str(tmp_path / "state"))
    assert_array_equal(x, train(OPTIMIZERS[name](RATE), points, gradients))


def test_one_optimiser_trains_an_svgp_with_inducing_points_on_the_sphere(rng):
    X = unit(rng.normal(size=(60, 3)))
    data = X, np.sin(3 * X[:, :1])
    kernel, likelihood = gpflow.kernels.SquaredExponential(), gpflow.likelihoods.Gaussian()
    model = gpflow.models.SVGP(kernel, likelihood, X[:6].copy())
    optimizer = sphere.RiemannianAdam(0.05, sphere_variables=[model.inducing_variable.Z])

    @tf.function(autograph=False)
    def step():
        with tf.GradientTape() as tape:
            loss = model.training_loss(data)
        variables = model.trainable_variables
        optimizer.apply_gradients(zip(tape.gradient(loss, variables), variables, strict=True))
        return loss

    losses = [step() for _ in range(60)]
    Z = model.inducing_variable.Z.numpy()
    assert losses[-1] < 0.6 * losses[0]
    assert_allclose(np.linalg.norm(Z, axis=-1), 1, atol=1e-15)
    assert np.abs(Z - X[:6]).max() > 0.1
    assert likelihood.variance < 0.5


def test_a_keras_model_fits_and_its_optimiser_serialises(rng, points):
    embedding = keras.layers.Embedding(4, 3, weights=[points])
    model = keras.Sequential([keras.Input((), dtype="int32"), embedding, keras.layers.Dense(1)])
    model.compile(sphere.RiemannianAdam(0.1, sphere_variables=embedding.weights), "mse")
    model.fit(np.arange(4), rng.normal(size=4), epochs=2, verbose=0)
    rows = embedding.get_weights()[0]
    assert_allclose(np.linalg.norm(rows, axis=-1), 1, atol=1e-6)
    assert not np.allclose(rows, points, atol=0.01)

    restored = keras.optimizers.deserialize(keras.optimizers.serialize(model.optimizer))
    restored.build(model.trainable_variables)
    assert restored.get_config() == model.optimizer.get_config()
    assert restored.get_config()["sphere_variables"] == [0]


@pytest.mark.parametrize("rate", [-0.1, np.nan, keras.optimizers.schedules.CosineDecay(-1.0, 9)])
def test_a_negative_learning_rate_is_refused(name, rate):
    with pytest.raises(ValueError, match="learning_rate must be positive"):
        OPTIMIZERS[name](rate)
    with pytest.raises(ValueError, match="learning_rate must be positive"):
        OPTIMIZERS[name](0.1).learning_rate = rate


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"momentum": 1}, ValueError, "momentum must be"),
        ({"weight_decay": 0.1}, ValueError, "off the sphere"),
        ({"sphere_variables": [E1]}, TypeError, "not ndarray"),
        ({"sphere_variables": tf.Variable(E1)}, TypeError, "must be a list"),
        (
            {
                "sphere_variables": [
                    gpflow.Parameter([0.6, 0.8], transform=gpflow.utilities.positive())
                ]
            },
            ValueError,
            "transform",
        ),
    ],
)
def test_bad_options_are_named(options, error, message):
    with pytest.raises(error, match=message):
        sphere.RiemannianSGD(**options)


@pytest.mark.parametrize("wrap", [lambda step: step, tf.function], ids=["eager", "graph"])
@pytest.mark.parametrize(
    ("start", "gradient", "message"),
    [
        ([E1, 2 * E2], [E1, E1], "row 1 of the variable .* sphere_variables"),
        (1.0, 1.0, "at least 2 coordinates"),
        (E1, [0.1], r"must have shape \(3,\)"),
    ],
)
def test_bad_variables_and_gradients_are_named(start, gradient, message, wrap):
    with pytest.raises(ValueError, match=message):
        train(sphere.RiemannianSGD(), np.array(start), [np.array(gradient)], wrap)


def embedding_model(optimizer, points):
    embedding = keras.layers.Embedding(4, 3)  # Its initial rows are not on the sphere.
    model = keras.Sequential([keras.Input((), dtype="int32"), embedding, keras.layers.Dense(1)])
    embedding.set_weights([points])
    model.compile(optimizer(sphere_variables=embedding.weights), "mse")
    return model


def test_a_saved_model_goes_on_training_as_the_original_does(points, tmp_path):
    model, data = embedding_model(sphere.RiemannianAdam, points), (np.arange(4), np.ones(4))
    model.train_on_batch(*data)
    model.save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras")
    for each in (model, loaded):
        each.train_on_batch(*data)
    assert_allclose(loaded.get_weights()[0], model.get_weights()[0], atol=1e-7)


def test_a_callback_may_warm_up_from_zero(points):
    model = embedding_model(partial(sphere.RiemannianSGD, 0.0), points)
    rows = []
    callbacks = [
        keras.callbacks.LearningRateScheduler(lambda epoch: 0.5 * epoch),
        keras.callbacks.LambdaCallback(on_epoch_end=lambda *_: rows.append(model.get_weights()[0])),
    ]
    model.fit(np.arange(4), np.full(4, 5.0), epochs=2, verbose=0, callbacks=callbacks)
    assert_allclose(rows[0], points, atol=1e-6)
    assert not np.allclose(rows[1], points, atol=0.01)


_MIRRORED = """
import numpy as np, tensorflow as tf
cpu, copy = tf.config.list_physical_devices("CPU")[0], tf.config.LogicalDeviceConfiguration()
tf.config.set_logical_device_configuration(cpu, [copy, copy])
from gpflow_vish import sphere

def train(strategy):
    with strategy.scope():
        points, offset = tf.Variable([[1.0, 0, 0], [0, 0.6, 0.8]]), tf.Variable(1.0)
        optimizer = sphere.RiemannianAdam(0.1, sphere_variables=[points])
        optimizer.build([points, offset])

    def step():
        with tf.GradientTape() as tape:
            loss = (tf.reduce_sum(points[:, 1]) + offset) ** 2 / strategy.num_replicas_in_sync
        optimizer.apply(tape.gradient(loss, [points, offset]), [points, offset])

    run = tf.function(lambda: strategy.run(step))
    for _ in range(3):
        run()
    return [copy.numpy() for copy in strategy.experimental_local_results(points)]

(alone,) = train(tf.distribute.get_strategy())
copies = train(tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"]))
assert alone[0, 1] < -0.2
np.testing.assert_allclose(copies, [alone, alone], atol=1e-6)
"""


@pytest.mark.slow
def test_two_mirrored_replicas_take_the_steps_of_one():
    result = subprocess.run([sys.executable, "-c", _MIRRORED], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr[-3000:]


@pytest.mark.parametrize("position", [-1, 1])
def test_a_position_that_no_variable_has_is_refused(position):
    with pytest.raises(ValueError, match="positions run from 0 to 0"):
        sphere.RiemannianSGD(sphere_variables=[position]).build([tf.Variable([1.0, 0.0])])
