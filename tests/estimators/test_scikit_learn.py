from sklearn.utils.estimator_checks import parametrize_with_checks

from gpflow_vish.estimators import VISHClassifier, VISHRegressor


@parametrize_with_checks(
    [
        *(VISHRegressor(likelihood=name) for name in ("gaussian", "student_t", "poisson")),
        VISHClassifier(),
    ]
)
def test_estimator_checks(estimator, check):
    check(estimator)
