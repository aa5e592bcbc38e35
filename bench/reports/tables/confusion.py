"""Confusion matrices of the stored test predictions."""

from collections.abc import Sequence

import numpy as np

from bench.core.arrays import Array
from bench.reports.captions import format_table_title, format_title
from bench.reports.markup import Cell, Table
from bench.storage.records import StoredFit
from bench.storage.store import ConfigurationResults


def compute_confusion_matrix(fits: Sequence[StoredFit]) -> Array:
    """Count predictions by true class (rows) and predicted class (columns), averaged over seeds."""
    target = fits[0].target.to_target()
    counts = np.zeros((target.outputs, target.outputs))
    for fit in fits:
        predicted_labels = target.predict_labels(np.array(fit.probabilities), fit.threshold)
        np.add.at(counts, (np.array(fit.labels, dtype=int), predicted_labels), 1)
    return counts / len({fit.seed for fit in fits})


def build_confusion_table(results: Sequence[ConfigurationResults]) -> Table:
    """Build one row per configuration of one cohort, with its flattened confusion matrix."""
    names = results[0].scoring.target.class_names
    columns = [(f"True {true}", f"Predicted {predicted}") for true in names for predicted in names]
    table = Table(
        f"{results[0].metadata.cohort.name}: test predictions at each fit's decision threshold, "
        "summed over folds and averaged over seeds. Percentages are of the true class.",
        [("", "Method"), *columns],
        title=format_table_title("Confusion matrices", results),
    )
    for result in results:
        cells = [
            Cell(f"{round(count, 1):g} ({count / class_counts.sum():.0%})" if count else "0")
            for class_counts in compute_confusion_matrix(result.fits)
            for count in class_counts
        ]
        table.rows.append([Cell(format_title(result)), *cells])
    return table
