"""scikit-learn estimators that make every choice from the training rows. They need that package."""

from gpflow_vish.estimators.classifier import VISHClassifier
from gpflow_vish.estimators.regressor import VISHRegressor

__all__ = ["VISHClassifier", "VISHRegressor"]
