"""Measure the family-wise error rate and the power of the test of network pairs, in percent.

python benchmarks/network_pairs.py level|power [COHORT_COUNT]
"""

import sys
from dataclasses import dataclass, replace

import numpy as np

from bench.datasets.cohort import Atlas, Cohort, ScanDetails
from bench.datasets.scans import Scans
from bench.datasets.targets import DEFAULT_TARGET, ContinuousTarget, MulticlassTarget
from bench.evaluation.statistics import ALPHA
from bench.models.explanation.networks import run_network_test

NETWORKS = tuple(name for name in "ABCDE" for _ in range(3))
PLANTED_PAIR_INDEX = 2  # A with C
TARGETS = {
    "two classes": DEFAULT_TARGET,
    "three classes": MulticlassTarget("subtype", ("a", "b", "c")),
    "regression": ContinuousTarget("score"),
}


@dataclass(frozen=True)
class NetworkDesign:
    """Parameters of a simulated cohort of matrices from three sites."""

    subject_count: int = 60
    target: str = "two classes"
    site_confounding: float = 0  # shift of the latent score between consecutive sites
    motion_confounding: float = 0  # weight of motion in the latent score; adjusted for if not 0
    family_size: int = 1
    family_correlation: float = 1  # of relatives' latent scores
    patient_scan_count: int = 1
    threshold: float = 0  # of the latent score, for a patient
    patient_noise: float = 1  # standard deviation, relative to that of controls
    effect: float = 0  # in Fisher z, per unit of the label


DESIGNS = {
    "no confound": NetworkDesign(),
    "20 subjects": NetworkDesign(20),
    "site predicts the label": NetworkDesign(site_confounding=1),
    "site and motion predict the label": NetworkDesign(site_confounding=1, motion_confounding=1),
    "siblings, same label": NetworkDesign(site_confounding=1, family_size=2),
    "three siblings, mixed labels": NetworkDesign(
        site_confounding=1, family_size=3, family_correlation=0.6
    ),
    "patients have three scans": NetworkDesign(site_confounding=1, patient_scan_count=3),
    "three classes": NetworkDesign(target="three classes", site_confounding=1),
    "regression": NetworkDesign(target="regression", site_confounding=1, motion_confounding=1),
    "25% patients, who vary 1.5 times as much": NetworkDesign(threshold=0.67, patient_noise=1.5),
}


def simulate_cohort(design, seed):
    """Simulate a cohort whose sites differ in mean and variance, and whose relatives are alike."""
    rng, count = np.random.default_rng(seed), design.subject_count
    families = np.arange(count) // design.family_size
    sites, motion = families % 3, rng.normal(size=count)
    latent = design.family_correlation**0.5 * rng.normal(size=count)[families]
    latent += (1 - design.family_correlation) ** 0.5 * rng.normal(size=count)
    latent += design.site_confounding * (sites - 1) + design.motion_confounding * motion
    labels = {
        "two classes": (latent > design.threshold).astype(int),
        "three classes": np.digitize(latent, [-0.5, 0.5]),
        "regression": latent,
    }[design.target]

    def sample_blocks(size):
        upper = np.triu(rng.normal(0, 0.05, (size, 5, 5)))
        return upper + np.triu(upper, 1).mT

    subjects = np.repeat(np.arange(count), np.where(labels == 1, design.patient_scan_count, 1))
    noise = (sample_blocks(count)[families] + 0.5 * sample_blocks(count))[subjects]
    noise += 0.5 * sample_blocks(len(subjects))
    scales = (0.5 + 0.5 * sites) * np.where(labels == 1, design.patient_noise, 1)
    means = 2 * sample_blocks(3)[sites]
    means += design.motion_confounding * motion[:, None, None] * sample_blocks(1)
    means[:, [0, 2], [2, 0]] += design.effect * labels[:, None]
    z = (means[subjects] + scales[subjects, None, None] * noise).repeat(3, 1).repeat(3, 2)
    matrices = np.where(np.eye(len(NETWORKS)), 1, np.tanh(z))
    scans = Scans.from_matrices(
        matrices, len(NETWORKS), site=sites[subjects], motion=motion[subjects]
    )
    return Cohort(
        "simulated",
        scans,
        np.array([f"s{subject}" for subject in subjects]),
        labels[subjects],
        Atlas(networks=NETWORKS),
        details=tuple(ScanDetails(family=f"f{family}") for family in families[subjects]),
        target=TARGETS[design.target],
    )


def find_significant_pairs(design, cohort_count):
    """Return a cohorts × pairs mask."""
    adjust = ["motion"] if design.motion_confounding else []
    tests = (
        run_network_test(simulate_cohort(design, seed), NETWORKS, adjust, "", seed)
        for seed in range(cohort_count)
    )
    return np.array([test.p_fwe for test in tests], float) < ALPHA


if __name__ == "__main__":
    cohort_count = int(sys.argv[2]) if len(sys.argv) > 2 else 1000
    for name, design in DESIGNS.items():
        if sys.argv[1] == "level":
            rate = find_significant_pairs(design, cohort_count).any(1).mean()
            print(f"{name}: any pair {100 * rate:.1f}", flush=True)
        else:
            mask = find_significant_pairs(replace(design, effect=0.1), cohort_count)
            planted = mask[:, PLANTED_PAIR_INDEX].mean()
            other = np.delete(mask, PLANTED_PAIR_INDEX, 1).any(1).mean()
            print(f"{name}: planted pair {100 * planted:.1f}, another {100 * other:.1f}")
