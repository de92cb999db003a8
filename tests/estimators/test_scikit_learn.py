from sklearn.utils.estimator_checks import parametrize_with_checks

from gpflow_vish.estimators import VISHClassifier, VISHRegressor


@parametrize_with_checks(
    [
        VISHRegressor(),
        VISHRegressor(likelihood="poisson", num_neighbors=0),
        VISHRegressor(likelihood="student_t", num_neighbors=0),
        VISHClassifier(),
    ]
)
def test_estimator_checks(estimator, check):
    check(estimator)
