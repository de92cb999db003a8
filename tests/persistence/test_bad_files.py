"""Files that cannot be loaded, and models that cannot be saved."""

import json
import os
import pickle
from io import BytesIO
from zipfile import ZipFile

import gpflow
import numpy as np
import pytest

import gpflow_vish as vish
from gpflow_vish.persistence import FileFormatError
from tests.models.cases import assert_close, kernel
from tests.persistence.cases import FIXTURES, X_NEW, svgp
from tests.persistence.estimators import outputs

GOOD = FIXTURES / "format_1" / "svgp_bernoulli.vish"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.vish"


def rewrite(path, name, change):
    with ZipFile(GOOD) as source, ZipFile(path, "w") as target:
        for member in source.namelist():
            content = source.read(member)
            target.writestr(member, change(content) if member == name else content)


def in_npy_format(array):
    buffer = BytesIO()
    np.save(buffer, array)
    return buffer.getvalue()


def test_every_truncation_is_reported(path):
    content = GOOD.read_bytes()
    for length in [*range(50), *range(50, len(content), 37), len(content) - 1]:
        path.write_bytes(content[:length])
        with pytest.raises(FileFormatError, match="truncated"):
            vish.load(path)


def test_foreign_files(path):
    archive = BytesIO()
    np.savez(archive, X=X_NEW)
    for content in (b"a,b\n1,2\n", pickle.dumps({}), archive.getvalue(), in_npy_format(X_NEW)):
        path.write_bytes(content)
        with pytest.raises(FileFormatError, match="was not written by"):
            vish.load(path)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format": 99}, "has format 99.*Upgrade"),
        ({"objects": [{"kind": "vish.Novel", "fields": {}}]}, "vish.Novel.*does not know"),
        ({"objects": [{"kind": "vish.Matern32", "fields": {}}]}, "damaged.*input_dim"),
        ({"root": {"link": "print"}}, "damaged"),
        ({"root": {"novel": 1}}, "damaged"),
        ({"arrays": 1000}, "damaged"),
    ],
)
def test_manifests_that_cannot_be_followed(path, change, message):
    rewrite(path, "gpflow_vish.json", lambda text: json.dumps(json.loads(text) | change))
    with pytest.raises(FileFormatError, match=message):
        vish.load(path)


def test_a_pickled_array_is_refused(path):
    rewrite(path, "0.npy", lambda _: in_npy_format(np.array([{}])))
    with pytest.raises(FileFormatError, match="allow_pickle"):
        vish.load(path)


def test_random_damage_is_reported_or_harmless(path):
    rng, refused = np.random.default_rng(0), 0
    expected = vish.load(GOOD).predict_y(X_NEW)
    for _ in range(150):
        content = np.frombuffer(GOOD.read_bytes(), np.uint8).copy()
        places = rng.integers(len(content), size=rng.integers(1, 4))
        content[places] ^= rng.integers(1, 256, len(places), np.uint8)
        path.write_bytes(content.tobytes())
        try:
            assert_close(vish.load(path).predict_y(X_NEW), expected, 0)
        except FileFormatError:
            refused += 1
    assert refused > 100  # The rest hit what ZIP does not check, such as dates.


def test_a_damaged_estimator_is_reported_or_harmless(path):
    good, rng = FIXTURES / "format_1/estimators/binary.vish", np.random.default_rng(0)
    expected, refused = outputs(vish.load(good)), 0
    for _ in range(40):
        content, start = bytearray(good.read_bytes()), rng.integers(good.stat().st_size)
        content[start : start + rng.integers(30)] = rng.bytes(rng.integers(30))
        path.write_bytes(content)
        try:
            assert_close(outputs(vish.load(path)), expected, 0)
        except FileFormatError:
            refused += 1
    assert refused > 30


def test_code_is_refused_and_its_place_is_named(path):
    class Subclass(vish.kernels.Matern32): ...

    shaped = vish.kernels.ShapeFunction(2, 1, shape=lambda t: 1 + t)
    linked = gpflow.likelihoods.Poisson(lambda f: f**2)
    for model, place in [
        (svgp(shaped), "SVGP.kernel is a .*ShapeFunction"),
        (svgp(Subclass(2, 1)), "SVGP.kernel is a .*Subclass"),
        (svgp(likelihood=linked), "SVGP.likelihood.invlink"),
    ]:
        with pytest.raises(TypeError, match=place):
            vish.save(model, path)
    assert not path.exists()


def test_a_failed_save_leaves_the_old_file_and_no_other(path, monkeypatch):
    def full_disk(_):
        raise OSError("No space left on device")

    path.write_bytes(b"old")
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match=f"No space.*{path.name}"):
        vish.save(kernel(), path)
    assert list(path.parent.iterdir()) == [path]
    assert path.read_bytes() == b"old"


def test_running_out_of_memory_is_not_called_damage(path, monkeypatch):
    def exhausted(*_, **__):
        raise MemoryError

    vish.save(kernel(), path)
    monkeypatch.setattr(np, "load", exhausted)
    with pytest.raises(MemoryError):
        vish.load(path)


def test_paths(path):
    with pytest.raises(FileNotFoundError):
        vish.load(path)
    with pytest.raises(FileNotFoundError, match="no folder"):
        vish.save(kernel(), path / "model.vish")
    with pytest.raises(TypeError, match="model first"):
        vish.save(path, kernel())
    path.touch(0o600)
    vish.save(kernel(), str(path))
    assert path.stat().st_mode & 0o777 == 0o600
