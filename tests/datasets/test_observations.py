"""Scoring units of cohorts whose labels change within a subject."""

import pytest
from simulated_scans import simulate_noise

import bench
from bench import Cohort


@pytest.mark.parametrize(
    ("session_labels", "is_changing"),
    [([], False), ([[0, 0], [1, 1, 1]], False), ([[1, 1], [0, 1, 0], [0]], True)],
    ids=["cross-sectional", "constant", "changing"],
)
@pytest.mark.parametrize(
    ("run_count", "is_session_in_id", "options"),
    [
        (1, True, {}),
        (2, False, {}),
        (1, False, {"target": "score", "classes": "none"}),
        (2, True, {"target": "score", "classes": "none"}),
    ],
)
def test_observations_are_sessions_only_if_the_target_changes(
    session_labels, is_changing, run_count, is_session_in_id, options
):
    labels_by_subject = [[0], [1], *session_labels]
    rows = [
        (f"p{subject}", session, label)
        for subject, labels in enumerate(labels_by_subject)
        for session, label in enumerate(labels)
    ] * run_count
    subjects, sessions, labels = zip(*rows, strict=True)
    columns = {"subject": subjects, "session": sessions}
    if is_session_in_id:
        columns = {"subject": [f"{subject}_ses-{session}" for subject, session, _ in rows]}
    series = simulate_noise(len(rows))
    cohort = bench.make_cohort(series, labels, runs="separate", **columns, **options)

    expected_count = len(rows) // run_count if is_changing else len(labels_by_subject)
    assert cohort.has_changing_target == is_changing
    assert len(set(cohort.observations)) == expected_count
    combinations = set(zip(cohort.observations, cohort.people, cohort.labels, strict=True))
    assert len(combinations) == expected_count
    assert len(set(cohort.groups)) == cohort.count_people() == len(labels_by_subject)


def test_observations_are_independent_between_concatenated_cohorts(capsys):
    columns = {"subject": list("aabb"), "session": [1, 2, 1, 2]}
    constant = bench.make_cohort(simulate_noise(4), [0, 0, 1, 1], **columns)
    changing = bench.make_cohort(simulate_noise(4, seed=1), [0, 1, 1, 1], **columns)
    assert "the label changes between the sessions of 1 subject (a)" in capsys.readouterr().err
    observation_ids = Cohort.concatenate([constant, changing]).observations
    assert observation_ids[:4].tolist() == constant.people.tolist()
    assert len(set(observation_ids[4:])) == 4
