from contextlib import contextmanager

import gpflow
import pytest
import tensorflow as tf


@pytest.fixture
def no_jitter():
    with gpflow.config.as_context(gpflow.config.Config(jitter=0.0)):
        yield


@pytest.fixture
def no_factorisation(monkeypatch):
    """A context in which a Cholesky factor or a triangular solve fails the test."""

    @contextmanager
    def context():
        with monkeypatch.context() as patch:
            for name in ("cholesky", "triangular_solve"):
                patch.setattr(tf.linalg, name, lambda *_, **__: pytest.fail("Took the dense path."))
            yield

    return context
