"""Writers and readers of small derivatives directories in the layouts of XCP-D and fMRIPrep."""

import json
from dataclasses import dataclass
from pathlib import Path

import nibabel
import numpy as np
import pandas as pd
from writers import make_named_frame, write_ptseries

from bench.datasets.options import CohortOptions
from bench.datasets.readers.bids import read_derivatives

SPACE = "MNI152NLin2009cAsym"
# The file names of the time series and the motion table in different versions of XCP-D.
NAMING_SCHEMES = {
    "current": ("atlas-{}{}_stat-mean", "motion"),
    "seg": ("seg-{}{}_stat-mean", "desc-filtered_motion"),
    "oldest": ("atlas-{}{}", "desc-filtered_motion"),
}
AFFINE = np.diag([3.0, 3, 3, 1])


@dataclass
class SimulatedRun:
    series: np.ndarray  # all acquired volumes, of shape (volume_count, roi_count)
    displacement: np.ndarray

    @property
    def outlier_mask(self):
        return self.displacement > 0.5

    @property
    def censored_series(self):
        return self.series[~self.outlier_mask]


def simulate_run(rng, volume_count=40, roi_count=6, outlier_count=3):
    displacement = rng.uniform(0, 0.2, volume_count).round(4)
    displacement[rng.choice(np.arange(1, volume_count), outlier_count, replace=False)] = 0.9
    return SimulatedRun(rng.normal(size=(volume_count, roi_count)).astype(np.float32), displacement)


def concatenate_runs(runs):
    return SimulatedRun(
        np.concatenate([run.series for run in runs]),
        np.concatenate([run.displacement for run in runs]),
    )


def write_tsv(path, columns):
    pd.DataFrame(columns).to_csv(path, sep="\t", index=False, na_rep="n/a")


def write_participants(directory, subject_count, **columns):
    subjects = [f"sub-{number:02d}" for number in range(subject_count)]
    table = {"participant_id": subjects, "group": np.arange(subject_count) % 2, **columns}
    write_tsv(Path(directory, "participants.tsv"), table)


def make_run_stem(directory, prefix):
    """Create the directory for a `prefix` such as sub-01_ses-1_task-rest, and return its stem."""
    levels = [part for part in prefix.split("_") if part.startswith(("sub-", "ses-"))]
    func_directory = Path(directory, *levels, "func")
    func_directory.mkdir(parents=True, exist_ok=True)
    return func_directory / prefix


def write_xcp_d(
    directory,
    prefix,
    run,
    mode="abcd",
    naming="current",
    formats=("tsv",),
    atlas="Gordon",
    space=SPACE,
    tr=2.0,
):
    """Write one run, and return the path of its TSV time series."""
    stem, (pattern, motion_suffix) = make_run_stem(directory, prefix), NAMING_SCHEMES[naming]
    series = run.censored_series if mode == "linc" else run.series
    write_tsv(
        f"{stem}_{motion_suffix}.tsv", {"rot_x": 0.0, "framewise_displacement": run.displacement}
    )
    write_tsv(
        f"{stem}_outliers.tsv", {"framewise_displacement": 1 * run.outlier_mask, "exact_9": 1}
    )
    tsv_stem = f"{stem}_space-{space}_{pattern.format(atlas, '')}_timeseries"
    cifti_stem = f"{stem}_space-{space}_{pattern.format(atlas, '_den-91k')}_timeseries"
    sidecars = [f"{stem}_space-{space}_desc-denoised_bold.json"]
    if "tsv" in formats:
        write_tsv(f"{tsv_stem}.tsv", make_named_frame(series))
    if "cifti" in formats:
        write_ptseries(f"{cifti_stem}.ptseries.nii", series, tr=1.0)
    if naming == "current":
        sidecars = [f"{tsv_stem}.json", f"{cifti_stem}.json"]
    for sidecar in sidecars:
        Path(sidecar).write_text(json.dumps({"RepetitionTime": tr} if tr else {}))
    Path(f"{stem}_space-{space}_atlas-{atlas}_stat-pearsoncorrelation_relmat.tsv").touch()
    return Path(f"{tsv_stem}.tsv")


def write_atlas(path, roi_count=6):
    labels = np.zeros((6, 4, 4), dtype=np.int16)
    labels[:roi_count, 1:3, 1:3] = np.arange(1, roi_count + 1)[:, None, None]
    nibabel.save(nibabel.Nifti1Image(labels, AFFINE), path)


def write_fmriprep(directory, prefix, run, spaces=(SPACE,), suffix="timeseries", desc="preproc"):
    """Write one run with a CSF signal in every voxel. Return the first image and that signal."""
    stem, volume_count = make_run_stem(directory, prefix), len(run.series)
    rng = np.random.default_rng(int(1e4 * run.displacement.sum()))
    signals = ["csf", "white_matter"] + [
        f"{motion_type}_{axis}" for motion_type in ("trans", "rot") for axis in "xyz"
    ]
    confounds = {}
    for signal in signals:
        values = rng.normal(size=volume_count)
        derivative = np.diff(values, prepend=np.nan)
        confounds |= {signal: values, f"{signal}_power2": values**2}
        confounds |= {
            f"{signal}_derivative1": derivative,
            f"{signal}_derivative1_power2": derivative**2,
        }
    confounds |= {
        "framewise_displacement": np.r_[np.nan, run.displacement[1:]],
        "std_dvars": np.r_[np.nan, np.ones(volume_count - 1)],
        "a_comp_cor_00": confounds["csf"],
        "cosine00": np.cos(np.linspace(0, np.pi, volume_count)),
        "non_steady_state_outlier00": 1 * (np.arange(volume_count) == 0),
    }
    write_tsv(f"{stem}_desc-confounds_{suffix}.tsv", confounds)
    components = {"a_comp_cor_00": {"Mask": "combined", "Method": "aCompCor", "Retained": True}}
    Path(f"{stem}_desc-confounds_{suffix}.json").write_text(json.dumps(components))
    series = 500 + run.series + 20 * confounds["csf"][:, None]
    voxels = (np.ones((1, 4, 4, 1)) * series.T[:, None, None]).astype(np.float32)
    image_stems = [f"{stem}_space-{space}_desc-{desc}_bold" for space in spaces]
    for image_stem in image_stems:
        nibabel.save(nibabel.Nifti1Image(voxels, AFFINE), f"{image_stem}.nii.gz")
        Path(f"{image_stem}.json").write_text(json.dumps({"RepetitionTime": 0.8}))
    return Path(f"{image_stems[0]}.nii.gz"), confounds["csf"]


def read_directory(directory="xcp_d", labelled=True, **options):
    return read_derivatives(Path(directory), CohortOptions(**options), labelled, None)


def find_file(subject, suffix, directory="xcp_d"):
    return next(Path(directory, subject).rglob(f"*{suffix}"))


def get_problems(raw_cohort):
    return {record.subject: record.problem for record in raw_cohort.records if record.problem}
