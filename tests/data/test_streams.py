"""Files and streams give the fit that arrays in memory give."""

import copy
import pickle
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from scipy import stats

import gpflow_vish as vish
from gpflow_vish.data import as_rows, map_rows
from tests.models.cases import assert_close, assert_same_fit, collapsed, table

X, Y = table(20_000)


def in_batches(*arrays, cuts=(0, 1, 1, 700, 19_000)):
    return list(zip(*(np.split(array, cuts) for array in arrays), strict=True))


def mapped(path, array, mode="r"):
    np.save(path, array)
    return np.load(path, mmap_mode=mode)


class OneBuffer:
    """A reader that fills the same arrays for every batch."""

    def __iter__(self):
        x, y = np.empty((500, 2)), np.empty((500, 1))
        for start in range(0, len(X), 500):
            x[:], y[:] = X[start : start + 500], Y[start : start + 500]
            yield x, y


class Exhaustible:
    """A source that looks as if it could start again."""

    def __init__(self):
        self._batches = iter(in_batches(X, Y, cuts=[10]))

    def __iter__(self):
        return self._batches


SOURCES = {
    "memmap": lambda folder: (mapped(folder / "X.npy", X), mapped(folder / "Y.npy", Y[:, 0])),
    "list": lambda _: in_batches(X, Y),
    "tuple": lambda _: tuple(in_batches(X, Y, cuts=[10])),
    "generator": lambda _: iter(in_batches(X, Y)),
    "dataset": lambda _: tf.data.Dataset.from_tensor_slices((X, Y)).shuffle(99, 0).batch(999),
    "one buffer": lambda _: OneBuffer(),
    "exhaustible": lambda _: Exhaustible(),
}


@pytest.mark.parametrize("name", SOURCES)
def test_fits_equal_the_fit_in_memory(name, tmp_path):
    assert_same_fit(collapsed(SOURCES[name](tmp_path)), collapsed((X, Y)))


def test_training_on_a_stream_equals_training_in_memory():
    data = X[:300], Y[:300], abs(X[:300, 0])
    models = [collapsed(source) for source in (data, in_batches(*data))]
    assert_close(*([vish.training.fit(model, max_steps=4).elbo()] for model in models), 1e-6)


@pytest.mark.parametrize("kind", ["array", "memmap", "stream"])
def test_samples_of_a_sorted_source_are_fair_and_shuffled(kind, tmp_path):
    order = np.arange(100_000.0)[:, None]
    order = mapped(tmp_path / "order.npy", order) if kind == "memmap" else order
    rows = as_rows(in_batches(order, -order) if kind == "stream" else (order, -order))
    sample = rows.sample(2000, np.random.default_rng(0))
    assert len(np.unique(sample.X)) == 2000
    np.testing.assert_array_equal(sample.Y, -sample.X)
    for part in (sample.X[:, 0], sample.X[:200, 0]):
        assert stats.kstest(part / 100_000, "uniform").pvalue > 0.01
    np.testing.assert_array_equal(rows.sample(2000, np.random.default_rng(0)).X, sample.X)
    assert rows.sample(10**6, np.random.default_rng(0)).num_rows == rows.num_rows == 100_000


def test_an_iterator_is_refused_before_it_is_spent_if_two_passes_are_needed():
    model = collapsed(iter(in_batches(X, Y)))
    with pytest.raises(ValueError, match="read only once"):
        vish.training.fit(model)
    assert_same_fit(model, collapsed((X, Y)))
    model.kernel.projection.bias.assign(2.0)
    with pytest.raises(ValueError, match="read only once"):
        model.elbo()


def test_a_source_that_runs_dry_is_noticed():
    with pytest.raises(ValueError, match="gave 20000 rows, and then 0"):
        vish.training.fit(collapsed(Exhaustible()), sample_size=50, max_steps=1)


def test_a_model_on_a_stream_can_be_copied():
    model = collapsed(in_batches(X, Y))
    assert copy.deepcopy(model).rows is model.rows
    assert_same_fit(pickle.loads(pickle.dumps(model)), model)


@pytest.mark.parametrize(
    ("build", "error", "message"),
    [
        (list, ValueError, "no rows"),
        (lambda: X, TypeError, "not ndarray"),
        (lambda: [X, Y], TypeError, "holds a ndarray"),
        (lambda: [(X, Y), (Y, Y)], ValueError, "at row 20000 has 1 inputs"),
        (lambda: [(X, Y), (X, Y * np.nan)], ValueError, "Y contains NaN at row 20000"),
        (lambda: [(X, Y), (X * 1e200, Y)], ValueError, "In row 20000"),
        (lambda: tf.data.Dataset.from_tensor_slices((X, Y)), ValueError, "batched"),
        (lambda: tf.data.Dataset.from_tensors((X, Y)).repeat(), ValueError, "never ends"),
    ],
)
def test_bad_sources_are_named(build, error, message):
    with pytest.raises(error, match=message):
        collapsed(build()).elbo()


def test_prediction_streams(tmp_path):
    model = collapsed(table())
    expected = model.predict_f(X)
    assert_close(model.predict(mapped(tmp_path / "X.npy", X)), expected)
    for source in (np.array_split(X, 3), tf.data.Dataset.from_tensor_slices((X, Y)).batch(7000)):
        results = model.predict(source)
        assert iter(results) is results
        assert_close(np.concatenate(list(results), axis=1), expected)
    with pytest.raises(ValueError, match="In row 20000"):
        list(model.predict([X, X * np.nan]))


def test_changes_to_a_copy_on_write_mapping_survive(tmp_path):
    changed = mapped(tmp_path / "Y.npy", Y, "c")
    changed += 1
    assert_same_fit(collapsed((X, changed)), collapsed((X, Y + 1)))
    np.testing.assert_array_equal(changed, Y + 1)


@pytest.mark.skipif(not Path("/proc/self/smaps").exists(), reason="needs Linux's account of pages")
def test_a_mapped_file_does_not_become_resident(tmp_path):
    def resident_kb():
        mapping = Path("/proc/self/smaps").read_text().split(str(tmp_path / "X.npy"))[1]
        return int(mapping.split("Rss:")[1].split()[0])

    big = mapped(tmp_path / "X.npy", np.ones((1_200_000, 4)))  # 38 MB
    rows = as_rows((big[:, :3], big[:, 3]))
    rows.sample(1000, np.random.default_rng(0))
    assert resident_kb() < 1000
    assert rows.sum(lambda batch: [int(resident_kb() > 10_000), batch.Y.sum()], 10**5) == [0, 1.2e6]
    assert map_rows(lambda block: block[:, 0], big).sum() == 1.2e6
    assert resident_kb() < 1000
    big.sum()
    assert resident_kb() > 30_000  # As it would be after an ordinary read.
