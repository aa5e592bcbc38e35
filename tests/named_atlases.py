"""Stand-ins for Schaefer's 100 parcels and Yeo's networks, which pass verification."""

from pathlib import Path

import nibabel
import numpy as np
import pandas as pd

import bench
from bench.datasets.atlases.catalogue import NAMED_ATLASES, YEO_NETWORKS

SCHAEFER_NAMES = [
    f"7Networks_{hemisphere}_{YEO_NETWORKS[index * 7 // 50]}_{index + 1}"
    for hemisphere in ("LH", "RH")
    for index in range(50)
]
# Each hemisphere is a grid of 2 × 5 × 5 cubes of 12 mm. The last parcel is in the precuneus.
SCHAEFER_LABELS = np.arange(1, 101, dtype=np.int16).reshape(4, 5, 5)
SCHAEFER_AFFINE = np.array([[12, 0, 0, -19], [0, 12, 0, -98], [0, 0, 12, -11], [0, 0, 0, 1.0]])
SCHAEFER_CENTRES = nibabel.affines.apply_affine(SCHAEFER_AFFINE, np.argwhere(SCHAEFER_LABELS))


def write_label_image(path="schaefer100.nii.gz", labels=SCHAEFER_LABELS, affine=SCHAEFER_AFFINE):
    nibabel.save(nibabel.Nifti1Image(labels, affine), path)
    return path


def import_schaefer():
    lines = (f"{code}\t{name}\t120\t18\t131\t0\n" for code, name in enumerate(SCHAEFER_NAMES, 1))
    Path("names.txt").write_text("".join(lines))
    return bench.fetch_atlas("schaefer100", [write_label_image(), "names.txt"])


def import_yeo():
    """Import cubes of 21 mm around the landmarks, and return the centre of each network."""
    centres = {2: (40, -20, 50), 4: (-40, 10, 0), 6: (40, 40, 20)} | dict(
        NAMED_ATLASES["yeo7"].landmarks
    )
    labels, affine = np.zeros((70, 70, 70), np.int16), np.diag([3.0, 3, 3, 1])
    affine[:3, 3] = -105
    for code, centre in centres.items():
        x, y, z = (np.add(centre, 105) / 3).round().astype(int)
        labels[x - 3 : x + 4, y - 3 : y + 4, z - 3 : z + 4] = code
    bench.fetch_atlas("yeo7", write_label_image("yeo.nii", labels, affine))
    return [centres[code] for code in sorted(centres)]


def make_headed_cohort(header, roi_count=None, **options):
    """Make a cohort of four scans with the column names `header`, or without a header."""
    series = np.random.default_rng(0).normal(size=(4, 30, roi_count or len(header)))
    scans = [pd.DataFrame(scan, columns=list(header)) for scan in series] if header else series
    return bench.make_cohort(scans, [0, 1, 0, 1], orientation="time-by-roi", quiet=True, **options)
