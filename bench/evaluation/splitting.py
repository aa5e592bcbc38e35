"""Grouped, stratified folds, samples and label permutations.

Each pseudo-random value is a hash of a subject ID. A split therefore depends neither on a library's
random number generator, nor on the signals, nor on the row order of the manifest.
"""

from functools import lru_cache

import numpy as np

from bench.core.arrays import Array
from bench.core.hashing import compute_hash
from bench.datasets.cohort import Cohort


class GroupSplitter:
    """Splitter of one cohort for one seed.

    A group, which holds the scans of one subject or family, is never divided. Its first scan is its
    representative. Arguments and results are scan indices into `cohort`. Each `purpose` string
    selects an independent pseudo-random stream, so changing one changes the splits.
    """

    def __init__(self, cohort: Cohort, seed: int, labels: Array) -> None:
        self.cohort, self.seed, self.labels = cohort, seed, labels

    def expand_to_groups(self, indices: Array, candidates: Array) -> Array:
        """Return the `candidates` that share a group with a scan in `indices`."""
        groups = self.cohort.groups
        return np.asarray(candidates[np.isin(groups[candidates], groups[indices])])

    def find_rarest_class(self, indices: Array) -> tuple[int, str]:
        """Return the group count and the name of the rarest class in `indices`."""
        groups = self.cohort.groups[indices]
        return self.cohort.target.count_rarest_class(self.labels[indices], groups)

    def assign_folds(self, indices: Array, fold_count: int, purpose: str) -> list[Array]:
        """Assign groups to `fold_count` folds round-robin, stratified by class and site."""
        representatives = self._get_representatives(indices)
        sites = self.cohort.scans.site[representatives]
        draws = self._draw_uniform(representatives, purpose)
        ordered = representatives[np.lexsort((draws, sites, self._compute_strata(indices)))]
        return [
            self.expand_to_groups(ordered[fold::fold_count], indices) for fold in range(fold_count)
        ]

    def sample_groups(
        self, indices: Array, fraction: float, min_per_class: int, purpose: str
    ) -> Array:
        """Sample a stratified `fraction` of the groups, with at least `min_per_class` per class.

        The groups are ranked once and the first `fraction` is taken, so samples are nested.
        """
        representatives = self._get_representatives(indices)
        draws = self._draw_uniform(representatives, purpose)
        strata = self._compute_strata(indices)
        sites = self.cohort.scans.site[representatives]
        sort_keys = np.zeros(len(representatives))
        for stratum in np.unique(strata):
            members = np.flatnonzero(strata == stratum)
            for site in np.unique(sites[members]):  # space each site evenly over [0, 1)
                site_members = members[sites[members] == site]
                site_draws = draws[site_members]
                sort_keys[site_members] = (_rank_values(site_draws) + site_draws[0]) / len(
                    site_members
                )
            ranks = _rank_values(sort_keys[members])
            sort_keys[members] = np.where(ranks < min_per_class, -1, (ranks + 0.5) / len(members))
        sample_size = max(round(fraction * len(representatives)), np.count_nonzero(sort_keys < 0))
        sample = representatives[np.argsort(sort_keys, kind="stable")[:sample_size]]
        return self.expand_to_groups(sample, indices)

    def shuffle_labels(self, blocks: list[Array], purpose: str = "shuffle") -> None:
        """Permute `labels` within each of `blocks`. Call this after the folds are assigned.

        Stratifying on permuted labels would copy their chance association with the site from the
        training folds to the test fold, and bias scores above chance.
        """
        shuffled = self.labels.copy()
        for indices in blocks:
            is_per_session = (
                self.cohort.observations[indices] != self.cohort.people[indices]
            ).any()
            permute = self._permute_sessions if is_per_session else self._permute_groups
            shuffled[indices] = self.labels[permute(indices, purpose)]
        self.labels = shuffled

    def split_by_site(self, blocks: list[Array]) -> list[Array]:
        """Divide each of `blocks` by site. A group has the site of its representative."""
        sites = self.cohort.scans.site[self.cohort.groups]
        return [block[sites[block] == site] for block in blocks for site in np.unique(sites[block])]

    def _permute_groups(self, indices: Array, purpose: str) -> Array:
        """Return the index of the scan whose label each of `indices` receives.

        The scans of a subject, and relatives with equal labels, still have equal labels afterwards.
        """
        _, first_scans, subject_indices = np.unique(
            self.cohort.people[indices], return_index=True, return_inverse=True
        )
        subject_labels = self.labels[indices][first_scans][subject_indices]
        _, label_codes = np.unique(subject_labels, return_inverse=True)
        units = self.cohort.groups[indices] * len(indices) + label_codes
        _, first_indices, unit_indices = np.unique(units, return_index=True, return_inverse=True)
        representatives = indices[first_indices]
        order = np.argsort(self._draw_uniform(representatives, purpose))
        return np.asarray(representatives[order][unit_indices])

    def _permute_sessions(self, indices: Array, purpose: str) -> Array:
        """Permute like `_permute_groups`, for a target that varies between sessions.

        Groups with equal session counts exchange their labels, in random session order. This
        preserves the correlation of the labels within a group.
        """
        _, first_indices, session_indices = np.unique(
            self.cohort.observations[indices], return_index=True, return_inverse=True
        )
        sessions = indices[first_indices]
        groups = self.cohort.groups[sessions]
        group_sizes = np.bincount(groups)[groups]
        prefix = f"{purpose} {self.seed} sessions"
        session_draws = _hash_to_uniform(self.cohort, prefix, per_session=True)[sessions]
        source_indices = np.empty_like(sessions)
        source_indices[np.lexsort((groups, group_sizes))] = sessions[
            np.lexsort((session_draws, self._draw_uniform(groups, purpose), group_sizes))
        ]
        return np.asarray(source_indices[session_indices])

    def _get_representatives(self, indices: Array) -> Array:
        _, first_indices = np.unique(self.cohort.groups[indices], return_index=True)
        return np.asarray(indices[np.sort(first_indices)])

    def _compute_strata(self, indices: Array) -> Array:
        """Compute the stratum of each representative, from the labels of `indices` only."""
        _, first_indices, groups = np.unique(
            self.cohort.groups[indices], return_index=True, return_inverse=True
        )
        strata = self.cohort.target.compute_strata(self.labels[indices], groups)
        return np.asarray(strata[np.sort(first_indices)])

    def _draw_uniform(self, indices: Array, purpose: str) -> Array:
        """Return a value in [0, 1) per scan, determined by subject ID, `purpose` and seed."""
        return np.asarray(_hash_to_uniform(self.cohort, f"{purpose} {self.seed}")[indices])


@lru_cache(maxsize=64)
def _hash_to_uniform(cohort: Cohort, prefix: str, per_session: bool = False) -> Array:
    unit_ids = cohort.observations if per_session else cohort.people
    messages = (f"{prefix} {unit_id}".encode() for unit_id in unit_ids.tolist())
    return np.array([int(compute_hash(message), 16) / 2**64 for message in messages])


def _rank_values(values: Array) -> Array:
    return np.argsort(np.argsort(values, kind="stable"), kind="stable")
