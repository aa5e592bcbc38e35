"""The permutation test agrees with nilearn's, and keeps families and sites intact."""

import numpy as np
import pytest
from nilearn.mass_univariate import permuted_ols

from bench.models.explanation.permutation import run_permutation_test, sample_permutations


def run_slope_test(values, target, covariates):
    groups = np.arange(len(values))
    permutations = sample_permutations(groups, 0 * groups, np.random.default_rng(0), 2000)
    return run_permutation_test(
        values, target[:, None], np.ones((1, 1)), covariates, groups, permutations
    )


def test_permutation_test_agrees_with_least_squares_and_nilearn():
    rng = np.random.default_rng(0)
    covariates = rng.normal(size=(600, 2))
    target = rng.normal(size=600) + covariates[:, 0]
    values = rng.normal(size=(600, 5)) + covariates[:, :1] + np.outer(target, np.arange(5) / 30)
    result = run_slope_test(values, target, covariates)
    design = np.column_stack([target, covariates, np.ones(600)])
    assert result.effect == pytest.approx(np.linalg.lstsq(design, values)[0][0])
    expected = permuted_ols(target[:, None], values, covariates, n_perm=500, random_state=0)
    assert result.p_fwe == pytest.approx(10 ** -expected["logp_max_t"][0], abs=0.1)
    assert result.p_fwe.min() < 0.05 < result.p_fwe.max()


def test_permutation_test_gives_nan_if_covariates_determine_target():
    target = np.arange(20.0) % 2
    values = np.random.default_rng(0).normal(size=(20, 3))
    assert np.isnan(run_slope_test(values, target, target[:, None]).p_fwe).all()


def test_sample_permutations_keeps_groups_whole_and_within_blocks():
    groups = np.array([0, 0, 1, 1, 2, 3, 4, 4, 5, 5, 6, 6])
    blocks = np.array([0, 0, 0, 0, 0, 0, 0, 1, 1, 0, 1, 1])
    permutations = sample_permutations(groups, blocks, np.random.default_rng(0))
    assert (np.sort(permutations) == np.arange(12)).all()
    assert (blocks[permutations] == blocks).all()
    permuted = groups[permutations]
    assert ((permuted[:, :, None] == permuted[:, None]) == (groups[:, None] == groups)).all()
    assert len(np.unique(permutations, axis=0)) == 8 * 2 * 2 * 2
