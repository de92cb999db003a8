import numpy as np


def band_edges(collection):
    """The lower and upper edge of a `fill_between`, from left to right."""
    x, y = collection.get_paths()[0].vertices.T
    return np.array([[y[x == at].min(), y[x == at].max()] for at in np.unique(x)]).T
