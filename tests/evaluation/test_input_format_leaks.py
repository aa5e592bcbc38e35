"""Tests that a subject's sessions share a fold in every input format."""

import numpy as np
import pandas as pd
import pytest
from derivative_writers import SimulatedRun, write_tsv, write_xcp_d
from helpers import SERIAL

import bench

SUBJECT_COUNT = 200  # the AUC then has a standard deviation of about 5 points
ROI_COUNT, TIMEPOINT_COUNT = 20, 60
SUBJECT_IDS = np.repeat([f"sub-{index:03d}" for index in range(SUBJECT_COUNT)], 2)
SESSIONS = np.tile([1, 2], SUBJECT_COUNT)
LABELS = np.repeat(np.arange(SUBJECT_COUNT) % 2, 2)
MANIFEST = pd.DataFrame({"subject": SUBJECT_IDS, "session": SESSIONS, "label": LABELS})


def make_identifiable_scans():
    """Return two scans per subject, which share that subject's connectivity."""
    rng = np.random.default_rng(0)
    mixing = np.repeat(rng.normal(size=(SUBJECT_COUNT, ROI_COUNT, ROI_COUNT)), 2, axis=0)
    return (rng.normal(size=(2 * SUBJECT_COUNT, TIMEPOINT_COUNT, ROI_COUNT)) @ mixing).astype(
        np.float32
    )


def load_matrices(scans):
    for subject, session, scan in zip(SUBJECT_IDS, SESSIONS, scans, strict=True):
        np.save(f"{subject}_ses-{session}.npy", np.corrcoef(scan.T))
    return bench.load_cohort(MANIFEST[::2].drop(columns="session"), files="{subject}_*.npy")


def load_stack(scans):
    np.save("stack.npy", scans)
    return bench.load_cohort(MANIFEST, files="stack.npy", orientation="time-by-roi")


def load_xcp_d(scans):
    for subject, session, scan in zip(SUBJECT_IDS, SESSIONS, scans, strict=True):
        write_xcp_d(
            "xcp_d",
            f"{subject}_ses-{session}_task-rest",
            SimulatedRun(scan, np.zeros(TIMEPOINT_COUNT)),
        )
    write_tsv("xcp_d/participants.tsv", MANIFEST[::2].drop(columns="session"))
    return bench.load_cohort("xcp_d")


def compute_mean_auc(cohort):
    return bench.run("tangent-lr", cohort, seeds=1, **SERIAL)["auc"].mean()


@pytest.mark.parametrize("load_scans", [load_matrices, load_stack, load_xcp_d])
def test_random_labels_score_at_chance(load_scans):
    cohort = load_scans(make_identifiable_scans())
    assert (len(cohort), cohort.count_people()) == (2 * SUBJECT_COUNT, SUBJECT_COUNT)
    assert compute_mean_auc(cohort) < 62


def test_ungrouped_sessions_score_above_chance():
    # Positive control. `make_cohort` is bypassed, since it would detect the repeated subjects.
    subject_ids = np.arange(2 * SUBJECT_COUNT).astype(str)
    unscreened = bench.Cohort(
        "leaky", bench.Scans.of(make_identifiable_scans()), subject_ids, LABELS
    )
    assert compute_mean_auc(unscreened) > 70
