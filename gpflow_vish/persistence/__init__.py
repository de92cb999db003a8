"""Models and estimators in one versioned file, with no pickle and no code in it."""

from gpflow_vish.persistence.archive import FORMAT_VERSION, FileFormatError
from gpflow_vish.persistence.files import load, save

__all__ = ["FORMAT_VERSION", "FileFormatError", "load", "save"]
