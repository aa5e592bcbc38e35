"""Families and covariates of a cohort's test subjects, shared by all its configurations."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bench.core.arrays import Array
from bench.core.hashing import compute_hash
from bench.storage.records import StoredFit


@dataclass(frozen=True, kw_only=True, eq=False)
class SubjectTable:
    """Table with one row per subject ID and session.

    It is stored separately from the fits, so that repeating a run adds it without refitting.

    Attributes
    ----------
    sessions : list of str
        Session IDs. Empty unless the target varies between a subject's sessions.
    groups : list of int
        Group index, equal for all rows of one subject or family.
    categories, numbers : dict of str to list
        Categorical and numeric covariates that vary, with "" or NaN where unknown.
    """

    subjects: list[str]
    sessions: list[str]
    groups: list[int]
    categories: dict[str, list[str]]
    numbers: dict[str, list[float]]

    @cached_property
    def key(self) -> str:
        """The content hash, used as the file name."""
        return compute_hash(
            self.subjects, self.sessions, self.groups, self.categories, self.numbers
        )

    @cached_property
    def covariates(self) -> dict[str, Array]:
        """All covariates as arrays of shape (rows,), by name."""
        columns = self.categories | self.numbers
        return {name: np.array(values) for name, values in columns.items()}

    def get_indices(self, fit: StoredFit) -> Array:
        """Return the row index of each test subject of `fit`."""
        if fit.test_fold not in self._indices_by_fold:
            keys = _make_keys(fit.subjects, fit.sessions)
            indices = [self._index_by_key[key] for key in keys]
            self._indices_by_fold[fit.test_fold] = np.array(indices)
        return self._indices_by_fold[fit.test_fold]

    def get_groups(self, fit: StoredFit) -> Array:
        """Return the group index of each test subject of `fit`."""
        return np.asarray(self._groups[self.get_indices(fit)])

    @cached_property
    def _groups(self) -> Array:
        return np.array(self.groups)

    @cached_property
    def _index_by_key(self) -> dict[object, int]:
        return {key: index for index, key in enumerate(_make_keys(self.subjects, self.sessions))}

    @cached_property
    def _indices_by_fold(self) -> dict[str, Array]:
        return {}


def infer_subject_table(fits: Sequence[StoredFit]) -> SubjectTable:
    """Build a table from `fits` alone, which store IDs and sites but no families."""
    sites = {
        (subject, session): fit.site_names[site]
        for fit in fits
        for subject, session, site in zip(
            fit.subjects, fit.sessions or [""] * len(fit.subjects), fit.sites, strict=True
        )
    }
    keys = sorted(sites)
    subjects = [subject for subject, _ in keys]
    return SubjectTable(
        subjects=subjects,
        sessions=[session for _, session in keys] if any(fit.sessions for fit in fits) else [],
        groups=np.unique(subjects, return_inverse=True)[1].tolist(),
        categories={"site": [sites[key] for key in keys]} if len(set(sites.values())) > 1 else {},
        numbers={},
    )


def _make_keys(subjects: list[str], sessions: list[str]) -> Sequence[object]:
    return list(zip(subjects, sessions, strict=True)) if sessions else subjects
