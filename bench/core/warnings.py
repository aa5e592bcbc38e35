"""Warning classes for threats to the validity of a result. `quiet` does not suppress them."""

import warnings
from pathlib import Path

import bench


class BenchWarning(UserWarning):
    """Base class of this package's warnings."""


class ConfoundWarning(BenchWarning):
    """A variable other than brain activity, such as site or head motion, predicts the target."""


class DataQualityWarning(BenchWarning):
    """A property of the cohort, such as missing values or duplicate scans, may bias the scores."""


class LeakageWarning(BenchWarning):
    """Test subjects are, or may be, among a model's training subjects."""


class DistributionShiftWarning(BenchWarning):
    """New scans differ from a model's training data, as in an unseen site or TR."""


def emit_warning(message: str, category: type[BenchWarning] = BenchWarning) -> None:
    """Issue a warning that is attributed to the first caller outside this package."""
    directories = [
        Path(root, name) for root in bench.__path__ for name in ("", "datasets", "methods")
    ]
    prefixes = tuple(str(path) for path in directories if (path / "__init__.py").exists())
    warnings.warn(message, category, skip_file_prefixes=prefixes)
