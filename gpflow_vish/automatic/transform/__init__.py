"""From a table as users have it to the standardised rows that models expect."""

from gpflow_vish.automatic.transform.inputs import InputScaler
from gpflow_vish.automatic.transform.targets import TargetScaler

__all__ = ["InputScaler", "TargetScaler"]
