"""Fits and predictions on worker processes equal those in memory."""

import os
from functools import partial

import dask
import dask.array as da
import dask.dataframe as dd
import gpflow
import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from distributed import Client, LocalCluster

import gpflow_vish as vish
from gpflow_vish.data import as_rows, map_rows
from tests.marks import slow
from tests.models.cases import assert_close, assert_same_fit, collapsed, harmonic_noise, table

X, Y = table(1000)
WEIGHTS = abs(X[:, 0])
FRAME = pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "y": Y[:, 0], "row": range(1000), "note": "text"})


@pytest.fixture(scope="module", autouse=True)
def client():
    options = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_port": 0}
    scheduler = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(
            n_workers=2, threads_per_worker=1, scheduler_kwargs=scheduler, **options
        ) as cluster,
        Client(cluster) as client,
    ):
        yield client


@pytest.fixture
def frame(tmp_path):
    dd.from_pandas(FRAME, npartitions=11).to_parquet(tmp_path / "rows")
    return dd.read_parquet(tmp_path / "rows")


def model_of(data):
    mean = gpflow.functions.Linear([[0.1], [0.2]], [0.3])
    return collapsed(data, mean_function=mean, noise_variance=harmonic_noise())


def test_arrays_with_any_chunks_and_lazy_prediction():
    chunks = ((10, 0, 490, 500), 1)
    model = model_of((da.from_array(X, chunks), da.from_array(Y[:, 0], 300), WEIGHTS))
    assert_same_fit(model, model_of((X, Y, WEIGHTS)))
    expected = model.predict_y(X)
    lazy = model.predict(da.from_array(X, chunks), with_noise=True)
    model.mean_function.b.assign([9.0])
    assert [(type(result), result.shape) for result in lazy] == [(da.Array, (1000, 1))] * 2
    assert_close(dask.compute(*lazy), expected)


def test_parquet_files_with_empty_partitions(frame):
    frame, kept = frame[frame["row"] >= 200], slice(200, None)
    model = collapsed((frame[["a", "b"]], frame["y"]))
    assert_same_fit(model, collapsed((X[kept], Y[kept])))
    assert_close(dask.compute(*model.predict(frame[["a", "b"]])), model.predict(X[kept]))
    signs = map_rows(lambda block: block[:, 0] > 0, frame[["a", "b"]])
    np.testing.assert_array_equal(signs.compute(), X[kept, 0] > 0)


def test_training_draws_the_same_sample_as_in_memory(frame):
    models = [collapsed(data) for data in [(frame[["a", "b"]], frame[["y"]]), (X, Y)]]
    for model in models:
        vish.training.fit(model, sample_size=100, max_steps=2)
    assert_same_fit(*models)
    assert models[0].rows.num_rows == 1000


def test_gradients_reach_the_projection():
    def gradients(model):
        with tf.GradientTape() as tape:
            loss = model.training_loss()
        return [tf.convert_to_tensor(g) for g in tape.gradient(loss, model.trainable_variables)]

    assert_close(gradients(model_of((da.from_array(X, 400), Y))), gradients(model_of((X, Y))))


def test_only_sums_come_back():
    def elsewhere(client_pid, batch):
        return [batch.num_rows * (os.getpid() != client_pid)]

    assert as_rows((da.from_array(X, 100), Y)).sum(partial(elsewhere, os.getpid()), 64) == [1000]


def test_bad_tables_are_named(frame):
    inputs = da.from_array(X, 300)
    for data, message in [
        ((inputs, Y[1:]), "X has 1000 rows, but Y or weights has 999"),
        ((inputs, np.where(np.arange(1000) == 607, np.nan, 0)), "NaN at row 7.*block 2"),
        ((frame[["a", "b"]], Y), "must all be Dask collections"),
        ((frame[["a", "b"]], da.from_array(Y, 500)), "same blocks, but have 11 and 2"),
        ((frame[["a", "b"]], frame["y"][frame["y"] > 0]), "rows, but Y has"),
        ((frame[["a", "note"]], frame["y"]), "only real numbers.*text"),
        ((inputs[:0], Y[:0]), "no rows"),
    ]:
        with pytest.raises(ValueError, match=message):
            collapsed(data).elbo()


def test_a_worker_that_dies_in_the_middle_changes_nothing(tmp_path):
    marker, fatal_value = tmp_path / "died", X[500, 0]

    def die_once(batch):
        if fatal_value in batch.X and not marker.exists():
            marker.touch()
            os._exit(1)
        return batch

    rows = as_rows((da.from_array(X, 50), Y)).map(die_once)
    assert_same_fit(collapsed(rows), collapsed((X, Y)))
    assert marker.exists()


def test_rows_are_paired_by_their_index():
    frame = dd.from_pandas(FRAME, npartitions=4)
    backwards = frame["y"].map_partitions(lambda part: part[::-1])
    assert_same_fit(collapsed((frame[["a", "b"]], backwards)), collapsed((X, Y)))
    with pytest.raises(ValueError, match="another index"):
        collapsed((frame[["a", "b"]], backwards.reset_index(drop=True))).elbo()


@pytest.mark.parametrize("method", [slow("p2p"), "disk"])
def test_a_merged_frame_is_paired_or_refused(method):
    left, right = (dd.from_pandas(FRAME[["row", *c]], npartitions=4) for c in (["a", "b"], ["y"]))
    merged = left.merge(right, on="row", shuffle_method=method, broadcast=False)
    with dask.config.set(scheduler="sync" if method == "disk" else None):
        model = collapsed((merged[["a", "b"]], merged["y"]))
        assert_same_fit(model, collapsed((X, Y)))
        with pytest.raises(ValueError, match="cannot be paired. Call persist"):
            collapsed((merged[["a", "b"]].persist(), merged["y"]))
        with pytest.raises(ValueError, match="could not be joined back"):
            model.predict(merged[["a", "b"]])
        merged = merged.persist()
        joined = merged.assign(mean=model.predict(merged[["a", "b"]])[0][:, 0]).compute()
    assert_close([joined.sort_values("row")["mean"]], [model.predict(X)[0][:, 0]])
