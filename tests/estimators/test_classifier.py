import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import ndtr, softmax
from sklearn.datasets import load_breast_cancer, load_digits
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from gpflow_vish.estimators import VISHClassifier
from tests.estimators.tables import rmse, smooth, table

X, _ = table(4000)
X_TEST, _ = table(1000, seed=1)


def binary(X):
    return ndtr(np.outer(smooth(X), [-1, 1]))


def three_classes(X):
    return softmax(np.column_stack([2 * smooth(X), 2 * X[:, 3], 0 * X[:, 0]]), axis=1)


def draw(probabilities):
    uniform = np.random.default_rng(5).random((len(probabilities), 1))
    return (probabilities.cumsum(axis=1) < uniform).sum(axis=1)


@pytest.mark.parametrize("truth", [binary, three_classes])
def test_probabilities_match_the_truth_and_the_gpflow_model(truth):
    order = np.argsort(draw(truth(X)))  # Files are often sorted by class.
    estimator = VISHClassifier().fit(X[order], draw(truth(X))[order])
    probabilities = estimator.predict_proba(X_TEST)
    assert rmse(probabilities, truth(X_TEST)) < 0.06
    expected, _ = estimator.model_.predict_y(estimator.fitted_.inputs(X_TEST))
    assert_allclose(probabilities[:, -expected.shape[1] :], expected, atol=1e-5)


@pytest.mark.parametrize(
    "names", [["NA", "007", "é"], [True, False], [-3.0, 7.0], pd.Categorical(["b", "a"])]
)
def test_labels_keep_their_type(names):
    codes = np.digitize(X[:300, 0], np.linspace(-1.5, 1.5, len(names) + 1)[1:-1])
    labels = pd.Series(names).take(codes)
    predicted = VISHClassifier().fit(X[:300], labels).predict(X[:300])
    assert set(predicted) == set(names)
    assert np.mean(predicted == labels.to_numpy()) > 0.95


def test_separable_classes_and_a_class_of_two_rows():
    labels = np.where(X[:600, 0] > 0, "right", "left")
    labels[:2] = "rare"
    estimator = VISHClassifier().fit(X[:600] + 3 * np.sign(X[:600]), labels)
    probabilities = estimator.predict_proba([[4, 4, 4, 4], [-4, 4, 4, 4], [1e9, 0, 0, 0]])
    assert_allclose(probabilities.sum(axis=1), 1)
    assert min(probabilities[0, 2], probabilities[1, 0]) > 0.9


def test_weights_shift_the_odds():
    labels = np.arange(len(X)) % 2
    estimator = VISHClassifier(30).fit(X, labels, sample_weight=1 + 2 * labels)
    assert estimator.predict_proba(X_TEST)[:, 1].mean() == pytest.approx(0.75, abs=0.02)


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        (["a"] * 4, "only one class"),
        (np.array(["a", "b", None, "a"]), "no label at row 2"),
        (pd.Series(["a", None, "b", "a"], dtype="string"), "no label at row 1"),
        ([0, 1, np.nan, 1], "y contains NaN at row 2"),
    ],
)
def test_bad_labels(labels, message):
    with pytest.raises(ValueError, match=message):
        VISHClassifier().fit(X[:4], labels)


@pytest.mark.parametrize("levels", [np.arange(12.0), list("abcdefghijkl")])
def test_weights_count_rows(levels):
    shares = np.linspace(0.1, 0.9, 12)
    cells, labels = pd.DataFrame({"cell": np.tile(levels, 2)}), np.repeat([0, 1], 12)
    estimator = VISHClassifier().fit(cells, labels, 1000 * np.append(1 - shares, shares))
    assert_allclose(estimator.predict_proba(cells[:12])[:, 1], shares, atol=0.03)


def test_half_a_weight_is_half_a_row_and_shares_are_whole_rows():
    rows, labels = X[:60], X[:60, 0] > np.random.default_rng(0).normal(size=60) / 2
    whole, half, shares = (
        VISHClassifier(10).fit(rows, labels, np.full(60, weight)).fitted_.marginals(rows)[1].mean()
        for weight in (1, 0.5, 1 / 60)
    )
    assert half > 1.1 * whole
    assert shares == pytest.approx(whole, rel=0.01)


def test_labels_may_be_bytes():
    labels = np.where(X[:60, 0] > 0, b"yes", b"no").astype(object)
    classifier = VISHClassifier(10).fit(X[:60], labels)
    assert classifier.classes_.tolist() == ["no", "yes"]
    assert classifier.score(X[:60], labels) > 0.9


@pytest.mark.slow
def test_a_very_rare_class_is_not_overpredicted():
    rows, labels = table(20_000)[0], np.arange(20_000) % 1000 == 0
    probabilities = VISHClassifier(30).fit(rows, labels).predict_proba(rows)
    assert probabilities[:, 1].sum() == pytest.approx(20, abs=5)


@pytest.mark.slow
def test_many_weak_columns_on_real_digits():
    pixels, digits = load_digits(return_X_y=True)
    estimator = VISHClassifier().fit(pixels[::2], digits[::2])
    assert estimator.score(pixels[1::2], digits[1::2]) > 0.935


@pytest.mark.parametrize("first", [0, 1, 2])
def test_few_real_biopsies_give_chances_as_good_as_logistic_regression(first):
    cells, is_benign = load_breast_cancer(return_X_y=True)
    is_seen = np.arange(len(cells)) % 3 == first
    ours, linear = (
        log_loss(
            is_benign[~is_seen],
            model.fit(cells[is_seen], is_benign[is_seen]).predict_proba(cells[~is_seen]),
        )
        for model in (VISHClassifier(), make_pipeline(StandardScaler(), LogisticRegression()))
    )
    assert ours < 1.3 * linear


@pytest.mark.parametrize("num_rows", [200, 3000])
def test_a_flag_that_gives_the_label_away_gives_certainty(num_rows):
    rows = np.column_stack([X[:num_rows], X[:num_rows, 0] > 1])
    estimator = VISHClassifier(num_neighbors=0).fit(rows, rows[:, -1])
    assert log_loss(rows[:, -1], estimator.predict_proba(rows)) < 0.01
