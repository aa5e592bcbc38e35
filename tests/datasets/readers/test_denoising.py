"""Tests of the construction of confound regressors."""

import numpy as np
import pandas as pd
import pytest
from scipy.fft import idct

from bench.datasets.readers.denoising import load_strategy_confounds, make_simple_denoising


@pytest.mark.parametrize(
    ("volume_count", "tr", "cosine_count"), [(152, 2.0, 3), (128, 2.0, 3), (400, 0.8, 4)]
)
def test_make_simple_denoising_matches_nilearn_on_current_fmriprep_table(
    tmp_path, volume_count, tr, cosine_count
):
    rng = np.random.default_rng(0)
    motion_columns = [f"{kind}_{axis}" for kind in ("trans", "rot") for axis in "xyz"]
    motion = pd.DataFrame(rng.normal(size=(volume_count, 6)), columns=motion_columns)
    white_matter, csf = rng.normal(500, 1, (2, volume_count))
    table = motion.join(motion.diff().add_suffix("_derivative1"))
    table = table.join((table**2).add_suffix("_power2")).assign(white_matter=white_matter, csf=csf)
    basis = idct(np.eye(volume_count), axis=0, norm="ortho")
    for index in range(cosine_count):
        table[f"cosine{index:02d}"] = basis[:, index + 1]
    confounds_path = tmp_path / "sub-1_task-rest_desc-confounds_timeseries.tsv"
    table.to_csv(confounds_path, sep="\t", index=False, na_rep="n/a")
    confounds_path.with_suffix(".json").write_text("{}")
    reference = load_strategy_confounds(
        tmp_path / "sub-1_task-rest_desc-preproc_bold.nii.gz", "simple"
    )

    denoising = make_simple_denoising(motion.to_numpy(), white_matter, csf, tr)

    series = rng.normal(size=(volume_count, 5))
    assert denoising.regressors.shape == (volume_count, 26 + cosine_count)
    np.testing.assert_allclose(
        denoising.clean_series(series), reference.clean_series(series), atol=1e-9
    )
