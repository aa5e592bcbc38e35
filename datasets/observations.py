"""Scoring units: subjects, or sessions if the target changes within a subject."""

from collections import Counter, defaultdict

import numpy as np

from bench.core.arrays import Array
from bench.datasets.targets import Target


def find_subjects_with_changing_labels(
    subject_ids: Array, labels: Array, target: Target
) -> list[str]:
    """Return the sorted IDs of the subjects with more than one distinct, non-missing label."""
    is_labelled = target.is_known(labels)
    pairs = set(zip(subject_ids[is_labelled].tolist(), labels[is_labelled].tolist(), strict=True))
    label_counts = Counter(subject_id for subject_id, _ in pairs)
    return sorted(subject_id for subject_id, count in label_counts.items() if count > 1)


def make_session_ids(subject_ids: Array, sessions: Array) -> Array:
    """Return an ID per scan that is unique to the combination of subject and session."""
    prefixes: Array = np.strings.add(subject_ids, " session ")
    session_ids: Array = np.strings.add(prefixes, sessions)
    return session_ids


def make_observation_ids(
    subject_ids: Array, sessions: Array, labels: Array, target: Target
) -> Array:
    """Return `subject_ids` if no subject's label changes, and otherwise session IDs.

    Labels that differ within a session, such as the head motion of runs, get numbered IDs.
    """
    if not find_subjects_with_changing_labels(subject_ids, labels, target):
        return subject_ids
    observation_ids = make_session_ids(subject_ids, sessions).tolist()
    ranks_by_session: defaultdict[str, dict[float, int]] = defaultdict(dict)
    for index in np.flatnonzero(target.is_known(labels)):
        label_ranks = ranks_by_session[observation_ids[index]]
        if rank := label_ranks.setdefault(labels[index], len(label_ranks)):
            observation_ids[index] += f" #{rank + 1}"
    return np.array(observation_ids, dtype=str)
