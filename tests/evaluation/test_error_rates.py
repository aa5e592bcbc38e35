"""Short, seeded versions of the simulations in benchmarks/error_rates.py.

Each limit is at most the nominal rate plus about two standard errors of the simulation.
"""

from dataclasses import replace

import numpy as np
import pytest
from error_rates import GRID, OTHER_DESIGNS, measure_confounds, measure_level, measure_power
from simulation import Design

from bench.reports.comparisons import estimate_mean


@pytest.mark.parametrize(
    ("designs", "seed_count"),
    [pytest.param(GRID, 1, id="one-seed"), pytest.param([Design(60)], 5, id="five-seeds")],
)
def test_type_i_error_is_controlled_over_grid(designs, seed_count):
    rates = [measure_level(design, 8, seed_counts=[seed_count]) for design in designs]
    for design_rates in rates:
        assert (design_rates[["above chance", "pair"]] < [7, 12.5]).all(axis=None)
    mean_rates = sum(rates) / len(rates)
    assert (mean_rates[["above chance", "pair", "table"]] <= [3.5, 6.5, 12.5]).all(axis=None)


@pytest.mark.parametrize(
    ("name", "study_count", "seed_count"),
    [
        ("three classes", 6, 2),
        ("regression", 6, 2),
        ("borrowing 300", 6, 2),
        ("site, 3 sites", 30, 1),  # further seeds add no sites, so more studies are run instead
    ],
)
def test_type_i_error_is_controlled_in_other_designs(name, study_count, seed_count):
    rates = measure_level(OTHER_DESIGNS[name], study_count, seed_counts=[seed_count])
    assert (rates[["above chance", "pair"]] < [7, 13]).all(axis=None)


def test_power_exceeds_corrected_resampled_t_test():
    power = measure_power(Design(120, 0.2), 12).iloc[0]
    assert power["chance"] > 1.5 * power["chance, Nadeau-Bengio"]
    assert power["highest"] > 1.5 * power["highest, Nadeau-Bengio"]


def test_matched_auc_flags_confound_and_retains_true_signal():
    results = measure_confounds(Design(450), 45, seed_counts=[1]).iloc[0]
    assert results["confound: score"] > 70
    assert results["confound: not flagged"] <= 5
    assert results["signal: change"] > -2


def test_estimate_mean_widens_interval_for_families():
    design = Design(family_size=4)
    features = design.draw_features(np.random.default_rng(0), [0.0] * 5)
    for result in design.simulate_results(features):
        by_family = estimate_mean(result, "auc")
        by_subject = estimate_mean(replace(result, subject_table=None), "auc")
        assert (by_family.unit_count, by_subject.unit_count) == (30, 120)
        assert by_family.high - by_family.low > 1.1 * (by_subject.high - by_subject.low)
