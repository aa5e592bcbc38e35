"""Tests of reading fMRIPrep's output."""

import shutil
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from derivative_writers import (
    SPACE,
    find_file,
    get_problems,
    read_directory,
    simulate_run,
    write_atlas,
    write_fmriprep,
    write_participants,
    write_tsv,
)
from nilearn.interfaces.fmriprep import load_confounds_strategy
from nilearn.maskers import NiftiLabelsMasker

from bench import BenchError
from bench.datasets.preparation.censoring import drop_censored_volumes
from bench.datasets.readers import images
from bench.datasets.readers.denoising import load_strategy_confounds


@pytest.fixture
def fmriprep_scans(rng):
    """Write two subjects to the directory fmriprep, and return each one's image and CSF signal."""
    write_atlas("atlas.nii.gz")
    images_and_csf = [
        write_fmriprep(
            "fmriprep", f"sub-0{number}_task-rest", simulate_run(rng, 90), (SPACE, "T1w")
        )
        for number in range(2)
    ]
    write_participants("fmriprep", 2)
    return images_and_csf


def read_fmriprep(directory="fmriprep", denoise="simple", **options):
    return read_directory(directory, atlas="atlas.nii.gz", denoise=denoise, **options)


@pytest.mark.parametrize("strategy", ["simple", "scrubbing", "compcor"])
def test_fmriprep_denoising_matches_nilearn(fmriprep_scans, strategy):
    raw_cohort = read_fmriprep(denoise=strategy)
    assert raw_cohort.name == f"fmriprep[task=rest atlas=atlas denoise={strategy}]"
    for record, (image, csf) in zip(raw_cohort.records, fmriprep_scans, strict=True):
        confounds, sample_mask = load_confounds_strategy(str(image), denoise_strategy=strategy)
        masker = NiftiLabelsMasker("atlas.nii.gz", standardize=None, reports=False)
        expected = masker.fit_transform(image, confounds=confounds, sample_mask=sample_mask)
        series = drop_censored_volumes(record.series)
        np.testing.assert_allclose(series, expected, rtol=1e-6)
        assert abs(np.corrcoef(series[:, 0], csf[sample_mask])[0, 1]) < 1e-3
        assert len(series) <= 86 if strategy == "scrubbing" else len(series) == 89


@pytest.mark.parametrize(
    ("sessions", "run_names", "suffix"),
    [
        ([""], [""], "regressors"),
        (["_ses-pre", "_ses-post"], ["_run-2", "_run-10"], "timeseries"),
        (["_ses-1"], ["_dir-AP_run-1", "_dir-AP_run-2", "_dir-PA_run-1"], "timeseries"),
    ],
)
def test_fmriprep_reads_one_record_per_image(sessions, run_names, suffix):
    directory, rng, expected = "fmriprep", np.random.default_rng(0), []
    write_atlas("atlas.nii.gz")
    for session, name in product(sorted(sessions), run_names):
        run = simulate_run(rng, 50 + len(expected))
        write_fmriprep(directory, f"sub-A{session}_task-rest{name}", run, (SPACE, "T1w"), suffix)
        expected.append((session.removeprefix("_ses-"), run))
    records = read_fmriprep(directory, labelled=False).records
    for record, (session, run) in zip(records, expected, strict=True):
        assert (record.subject, record.session, record.tr) == ("sub-A", session, 0.8)
        assert record.timepoint_count == len(run.series)
        assert record.motion == pytest.approx(run.displacement[1:].mean())


def test_fmriprep_cache_key_includes_strategy_and_sample_mask(fmriprep_scans, monkeypatch):
    def read_lengths(strategy):
        return [
            len(drop_censored_volumes(record.series))
            for record in read_fmriprep(denoise=strategy).records
        ]

    scrubbed_lengths = read_lengths("scrubbing")
    assert read_lengths("simple") == [89, 89] != scrubbed_lengths
    path = find_file("sub-00", "confounds_timeseries.tsv", "fmriprep")
    write_tsv(path, pd.read_csv(path, sep="\t").assign(framewise_displacement=0.1))
    assert read_lengths("scrubbing") == [89, scrubbed_lengths[1]]
    monkeypatch.setattr(images, "_extract_signals", None)
    assert read_lengths("scrubbing") == [89, scrubbed_lengths[1]]


def test_fmriprep_requires_atlas_strategy_and_template_space(rng, fmriprep_scans):
    with pytest.raises(BenchError, match=r"(?s)`atlas`: a label image.*`denoise`.*scrubbing"):
        read_directory("fmriprep")
    with pytest.raises(BenchError, match="native space"):
        read_fmriprep(space="T1w")
    write_fmriprep("fmriprep", "sub-00_task-rest", simulate_run(rng, 90), [f"{SPACE}_res-2"])
    with pytest.raises(BenchError, match=f"`space`: {SPACE} .*{SPACE}:res-2"):
        read_fmriprep()
    (record,) = read_fmriprep(space=f"{SPACE}:res-2").usable_records
    assert "res-2" in record.file


def test_fmriprep_reads_aroma_images_for_ica_aroma(rng, fmriprep_scans):
    with pytest.raises(BenchError, match=r"has no \*_desc-smoothAROMAnonaggr"):
        read_fmriprep(denoise="ica_aroma")
    write_fmriprep("fmriprep", "sub-00_task-rest", simulate_run(rng, 90), desc="smoothAROMAnonaggr")
    (record,) = read_fmriprep(denoise="ica_aroma").usable_records
    assert "AROMA" in record.file
    assert len(drop_censored_volumes(record.series)) == 89


def test_fmriprep_reports_unusable_confounds(rng, fmriprep_scans):
    find_file("sub-00", "confounds_timeseries.tsv", "fmriprep").unlink()
    write_fmriprep("fmriprep", "sub-01_task-rest", simulate_run(rng, 30))
    problems = get_problems(read_fmriprep())
    assert "confound file" in problems["sub-00"]
    assert (
        "27 regressors leave fewer than 10 degrees of freedom in 29 volumes" in problems["sub-01"]
    )


def test_fmriprep_reads_compcor_if_path_contains_tsv(rng):
    image, _ = write_fmriprep("plain", "sub-00_task-rest", simulate_run(rng, 90))
    shutil.copytree("plain", "my_tsv")
    copied_image = Path("my_tsv", *image.parts[1:])
    expected = load_strategy_confounds(image, "compcor").regressors
    assert (load_strategy_confounds(copied_image, "compcor").regressors == expected).all()
