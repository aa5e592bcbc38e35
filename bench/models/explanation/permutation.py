"""Max-T permutation test of a target's association with many variables, given covariates.

nilearn's `permuted_ols` and SciPy's `permutation_test` shuffle all rows freely, which is invalid
for relatives and for sites of unequal variance.
"""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from bench.core.arrays import Array

PERMUTATION_COUNT = 1000
TOLERANCE = 1e-8
BATCH_ENTRIES = 2**22


@dataclass(frozen=True)
class PermutationResult:
    """The contrast with the largest absolute statistic, for each variable."""

    contrast: Array  # its index
    effect: Array
    statistic: Array
    p_fwe: Array


def run_permutation_test(
    values: Array,
    regressors: Array,
    contrasts: Array,
    covariates: Array,
    groups: Array,
    permutations: Array,
) -> PermutationResult:
    """Test two-sided contrasts of a linear model, with family-wise error control over all.

    The part of the regressors that the covariates do not explain is permuted (Smith's method in
    Winkler et al., 2014). The statistic is a score divided by its cluster-robust standard error,
    so unequal variances do not inflate it (DiCiccio and Romano, 2017).

    Parameters
    ----------
    values : ndarray of shape (observations, variables)
    regressors : ndarray of shape (observations, regressors)
    contrasts : ndarray of shape (contrasts, regressors)
    covariates : ndarray of shape (observations, covariates)
        An intercept is added. Columns may be collinear.
    groups : ndarray of shape (observations,)
        Equal for observations that are not independent.
    permutations : ndarray of shape (permutations, observations)
        The result of `sample_permutations`.

    Returns
    -------
    PermutationResult
        With NaN if the covariates determine every contrast.
    """
    from scipy.linalg import orth

    basis = orth(np.column_stack([np.ones(len(values)), covariates]), TOLERANCE)

    def remove_covariates(rows: Array) -> Array:
        return np.asarray(rows - rows @ basis @ basis.T)

    residuals, adjusted = remove_covariates(values.T).T, remove_covariates(regressors.T)
    residuals[:, np.abs(residuals).max(0) < TOLERANCE] = 0
    inverse = _invert_gram_matrix(adjusted @ adjusted.T)
    is_estimable = np.isclose(contrasts @ inverse @ adjusted @ adjusted.T, contrasts).all(1)
    if not is_estimable.any():
        missing = np.full(values.shape[1], np.nan)
        return PermutationResult(np.zeros(len(missing), int), missing, missing, missing)
    weights = contrasts[is_estimable] @ inverse @ adjusted  # contrasts × observations

    first, second = np.nonzero(groups[:, None] == groups)
    products = residuals[first] * residuals[second]

    def compute_statistics(weights: Array) -> Array:
        variances = (weights[..., first] * weights[..., second]) @ products
        return np.asarray(weights @ residuals / np.sqrt(variances.clip(TOLERANCE**3)))

    batch_count = 1 + len(permutations) * len(weights) * len(first) // BATCH_ENTRIES
    maxima = np.concatenate(
        [
            np.abs(compute_statistics(remove_covariates(weights[:, batch]))).max((0, 2))
            for batch in np.array_split(permutations, min(batch_count, len(permutations)))
        ]
    )
    statistics = compute_statistics(weights)
    largest = np.abs(statistics).argmax(0), np.arange(values.shape[1])
    exceedance_counts = (maxima[:, None] >= np.abs(statistics[largest]) - TOLERANCE).sum(0)
    return PermutationResult(
        contrast=np.flatnonzero(is_estimable)[largest[0]],
        effect=(weights @ residuals)[largest],
        statistic=statistics[largest],
        p_fwe=(1 + exceedance_counts) / (1 + len(permutations)),
    )


def sample_permutations(
    groups: Array, blocks: Array, rng: np.random.Generator, count: int = PERMUTATION_COUNT
) -> Array:
    """Sample `count` × observations indices that keep `groups` whole and stay within `blocks`.

    Groups with the same number of members in each block are exchanged, and the members of a group
    are shuffled (Winkler et al., 2015). `blocks` are integers.
    """
    members: defaultdict[int, list[int]] = defaultdict(list)
    for index in np.argsort(blocks, kind="stable").tolist():
        members[groups[index]].append(index)
    exchangeable: defaultdict[tuple[int, ...], list[list[int]]] = defaultdict(list)
    for group in members.values():
        exchangeable[tuple(blocks[group].tolist())].append(group)

    permutations = np.empty((count, len(groups)), int)
    for member_blocks, member_lists in exchangeable.items():
        indices = np.array(member_lists)  # groups × members
        group_order = rng.random((count, len(indices))).argsort(1)
        member_order = (rng.random((count, *indices.shape)) + member_blocks).argsort(2)
        permutations[:, indices] = indices[group_order[..., None], member_order]
    return permutations


def _invert_gram_matrix(matrix: Array) -> Array:
    """Return the pseudo-inverse. The tolerance is absolute, as all of `matrix` may be rounding."""
    eigenvalues, eigenvectors = np.linalg.eigh(matrix)
    divisors = np.where(eigenvalues > TOLERANCE, eigenvalues, np.inf)
    return np.asarray(eigenvectors / divisors @ eigenvectors.T)
