"""Small source files in the format of ABIDE."""

import io
import tarfile

import numpy as np
import pandas as pd

from bench.datasets.builtin import abide

SIGNALS = np.random.default_rng(0).normal(size=(4, 176, 116)).astype(np.float32)


PHENOTYPES = pd.DataFrame(
    {
        "SUB_ID": [50004, 50002, 50001, 50003, 50009],
        "FILE_ID": ["UM_4", "NYU_2", "NYU_1", "UM_3", "no_filename"],
        "SITE_ID": ["UM_2", "NYU", "NYU", "UM_1", "PITT"],
        "DX_GROUP": [1, 1, 2, 2, 1],
        "AGE_AT_SCAN": [10, -9999, 12, 13, 14],
        "SEX": [1, 2, 1, 1, 1],
        "func_mean_fd": 0.1,
        "qc_rater_1": ["fail", "OK", "OK", "OK", "OK"],
        "qc_func_rater_2": "OK",
        "qc_func_rater_3": "OK",
    }
)


def encode_csv(values):
    return pd.DataFrame(values).to_csv(index=False).encode()


ABIDE_FILES = {
    f"x/FENet/FENet/feature/{50001 + index}.csv": encode_csv(series)
    for index, series in enumerate(SIGNALS)
}
ABIDE_FILES["x/FENet/other/50001.csv"] = encode_csv(SIGNALS[1])
ABIDE_FILES[abide.PHENOTYPE_FILENAME] = PHENOTYPES.to_csv().encode()


def make_tar(contents):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz", compresslevel=1) as archive:
        for name, content in contents.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return buffer.getvalue()


def list_cached_files(tmp_path):
    return [path.name for path in (tmp_path / "cache").rglob("*") if path.is_file()]
