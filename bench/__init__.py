"""A leak-free benchmark for detecting psychiatric disorders from resting-state fMRI.

Names are imported on first use, so that the command line starts quickly.
"""

from pathlib import Path

import lazy_loader

from bench.core.logging import configure_logging

# Python started in a clone imports this directory, with three subpackages beside it.
if not Path(__file__).with_name("methods").is_dir():
    __path__.append(str(Path(__file__).parents[1]))

configure_logging()

__getattr__, __dir__, __all__ = lazy_loader.attach(
    __name__,
    submod_attrs={
        "api.cohorts": [
            "check",
            "fetch",
            "fetch_atlas",
            "list_atlases",
            "list_cohorts",
            "load_cohort",
            "make_cohort",
        ],
        "api.estimator": ["FENetClassifier", "FENetRegressor"],
        "api.explanation": ["explain"],
        "api.methods": ["check_method", "describe_methods", "list_methods"],
        "api.models": ["fit", "load_model", "predict"],
        "api.report": ["report"],
        "api.results": [
            "chosen_settings",
            "compare",
            "export",
            "format_table",
            "scores",
            "site_table",
            "table",
        ],
        "api.running": ["run", "study"],
        "core.errors": ["BenchError"],
        "core.warnings": [
            "BenchWarning",
            "ConfoundWarning",
            "DataQualityWarning",
            "DistributionShiftWarning",
            "LeakageWarning",
        ],
        "datasets.cohort": ["Cohort"],
        "datasets.scans": ["Labelled", "Scans"],
        "methods.adapters": ["EncoderMethod", "GeometricMethod", "SklearnMethod"],
        "methods.base": ["Method", "setting"],
        "methods.callbacks": ["EpochEvent"],
        "storage.models": ["Model"],
    },
)
