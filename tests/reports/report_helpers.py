"""Simulated results and table parsers for the tests of `bench.reports`."""

from dataclasses import replace

import numpy as np
from helpers import SERIAL, make_small_cohort
from simulation import Design

DESIGN = Design()
ONE_SEED = {"labels": 1, "seeds": 1, **SERIAL}
TWO_FITS = {"folds": 2, **ONE_SEED}
MARKUP_TEXT = "=<script>a|b*c*_$x$ & 5% #{\\input}^~"  # syntax of CSV, HTML, Markdown and LaTeX


def make_large_cohort():
    return make_small_cohort(subject_count=300, roi_count=16, effect=0.6)


def make_imbalanced_cohort():
    """Return 20 patients and 150 controls."""
    cohort = make_large_cohort()
    return cohort[(cohort.labels == 0) | (np.arange(300) < 40)]


def simulate_results(*effect_sizes):
    """Return one result of five seeds per effect size, named m0, m1 and so on."""
    features = DESIGN.draw_features(np.random.default_rng(0), effect_sizes)
    results = DESIGN.simulate_results(features)
    return [rename_method(result, f"m{index}") for index, result in enumerate(results)]


def rename_method(result, name):
    method = replace(result.metadata.method, name=name, title=name)
    return replace(result, metadata=replace(result.metadata, method=method))


def replace_predictions(result, predict):
    """Return `result` with `predict(labels)` as the probabilities of each fit."""
    fits = [
        replace(fit, probabilities=predict(np.array(fit.labels)).tolist()) for fit in result.fits
    ]
    return replace(result, fits=fits)


def get_cell_texts(table):
    return [[f"{cell.text} {cell.suffix}".strip() for cell in row] for row in table.rows]


def parse_markdown_row(markdown, title):
    """Return the cells of the score table's row whose method starts with `title`, by column."""
    header, *rows = (line.split("|") for line in markdown.splitlines() if line.startswith("|"))
    row = next(row for row in rows if row[2].strip().startswith(title))
    return {name.strip(): cell.strip() for name, cell in zip(header, row, strict=True)}
