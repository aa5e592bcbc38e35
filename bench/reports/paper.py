"""Scores reported in Tables 2 and 3 of the FENet paper. None was measured by fenet-bench."""

from bench.evaluation.metrics.binary import PAPER_METRICS

# ACC, AUC, recall and F1 on ABIDE, then on the authors' ADHD cohort.
_REPORTED_SCORES = {
    "braingnn": (54.9, 57.1, 55.0, 53.4, 55.8, 58.0, 46.3, 55.9),
    "braingb": (55.6, 56.3, 55.4, 53.6, 56.2, 59.6, 56.2, 61.6),
    "ma-gcl": (49.1, 44.8, 52.5, 42.5, 50.1, 48.5, 46.5, 45.2),
    "gca": (52.8, 50.6, 53.2, 52.1, 50.8, 52.4, 59.4, 53.6),
    "spco": (52.0, 51.8, 52.1, 51.4, 55.8, 58.0, 58.5, 55.9),
    "cca-ssg": (55.0, 57.2, 55.2, 53.3, 56.6, 60.3, 60.3, 58.0),
    "gate": (59.8, 62.8, 64.4, 65.0, 60.1, 52.6, 62.8, 60.9),
    "bragcl": (53.5, 55.1, 53.4, 51.8, 63.8, 67.3, 63.8, 63.7),
    "a-gcl": (59.0, 63.3, 71.6, 63.0, 64.4, 69.0, 68.5, 64.7),
    "fenet": (62.5, 64.7, 63.3, 69.9, 67.8, 69.7, 66.7, 67.0),
    "fenet-t": (55.0, 56.1, 59.9, 57.3, 57.3, 60.5, 61.8, 60.3),
    "fenet-f": (56.7, 57.0, 57.8, 64.5, 59.8, 61.2, 62.4, 61.9),
    "fenet-fl": (58.4, 58.2, 58.6, 59.3, 60.6, 62.7, 62.1, 62.9),
    "fenet-fm": (56.4, 57.4, 58.1, 58.4, 58.3, 61.4, 62.8, 60.4),
    "fenet-fh": (59.3, 60.3, 59.8, 62.5, 63.3, 64.2, 63.5, 63.5),
}
_COLUMNS = [(dataset, metric) for dataset in ("abide", "adhd") for metric in PAPER_METRICS]
REPORTED_SCORES_NOTE = (
    "In parentheses: the scores reported in the FENet paper, for ABIDE and ADHD only. Its ADHD "
    "cohort is not public and differs from ours, and its evaluation is closest to the paper "
    "protocol."
)


def get_reported_score(dataset: str, method_name: str, metric_name: str) -> float | None:
    """Return the score that the paper reports, in percent, or None if it reports none."""
    if method_name not in _REPORTED_SCORES or (dataset, metric_name) not in _COLUMNS:
        return None
    return _REPORTED_SCORES[method_name][_COLUMNS.index((dataset, metric_name))]
