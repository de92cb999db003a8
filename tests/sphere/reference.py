"""Plain NumPy formulas to test against."""

import numpy as np
from scipy.linalg import expm

E1, E2, E3 = np.eye(3)


def unit(vectors):
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


def dot(a, b):
    return np.sum(np.asarray(a) * np.asarray(b), axis=-1)


def tangent(x, v):
    return v - dot(x, v)[..., None] * x


def rotation(x, v):
    """The matrices that turn the plane of `x` and its tangent `v` by |v|, and fix the rest."""
    generator = v[..., :, None] * x[..., None, :] - x[..., :, None] * v[..., None, :]
    return expm(generator)


def rotate(x, v, vectors):
    """`exp(x, v)` if `vectors` is `x`; otherwise their parallel transport."""
    return np.einsum("...ij,...j->...i", rotation(x, v), vectors)


def on_circle(degrees):
    radians = np.radians(degrees)
    return np.stack([np.cos(radians), np.sin(radians)], axis=-1)


def average_cost(centres, points, power, weights=None):
    """`[..., d]` and `[N, d]` to `[...]`, from the lengths of chords."""
    chords = np.linalg.norm(np.asarray(centres)[..., None, :] - points, axis=-1)
    return np.average((2 * np.arcsin(np.minimum(chords / 2, 1))) ** power, -1, weights)
