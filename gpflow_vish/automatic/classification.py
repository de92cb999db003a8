"""Classification, with every choice made from the training rows."""

from functools import partial
from typing import Any

import numpy as np
from scipy.special import logit

from gpflow_vish.automatic.generalised import fit_latent, one_target, prepare
from gpflow_vish.automatic.result import Fitted, in_float64
from gpflow_vish.automatic.search.objectives import Variational
from gpflow_vish.checks import Seed, check_integer, check_rows
from gpflow_vish.data import Batch, as_rows
from gpflow_vish.likelihoods import Logistic, Softmax

MAX_CLASSES = 100


def fit_classification(
    data: Any,
    num_classes: int,
    *,
    num_features: int | None = None,
    inputs: str = "euclidean",
    seed: Seed = 0,
    progress: bool = True,
) -> Fitted:
    """`fit_regression` for labels 0 to `num_classes` - 1, with a logistic or softmax likelihood."""
    check_integer("The number of classes", num_classes, 2, MAX_CLASSES)
    rows = as_rows(data).map(partial(_check_labels, num_classes))
    table = prepare(rows, num_features, inputs, seed)
    labels, weights = table.sample.Y[:, 0].astype(int), table.sample.weights[:, 0]
    shares = (np.bincount(labels, weights, num_classes) + 1) / (weights.sum() + num_classes)

    def indicators(Y: np.ndarray) -> np.ndarray:
        return ((np.arange(num_classes) == Y) - shares) / np.sqrt(np.mean(shares * (1 - shares)))

    with in_float64():
        if num_classes == 2:
            objective = Variational(Logistic(), logit(shares[1:]))
        else:
            objective = Variational(Softmax(num_classes), np.log(shares * num_classes))
        table = table.extended(indicators)
        model, *_ = fit_latent(table, objective, num_features, progress)
        return table.fitted(model)


def _check_labels(num_classes: int, batch: Batch) -> Batch:
    problem = f"the label is not a whole number from 0 to {num_classes - 1}."
    check_rows(np.isin(one_target(batch), range(num_classes)), problem)
    return batch
