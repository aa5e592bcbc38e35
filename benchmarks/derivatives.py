"""Time and memory of `bench data check` by the number of subjects in XCP-D derivatives.

    python benchmarks/derivatives.py [--subjects 100,1000,5000]

Each subject has one interpolated run of 150 volumes and 100 ROIs, among the files of three
atlases. One in ten has an uncovered ROI. 5,000 subjects take 1 GB of temporary disk space.
"""

import tempfile
from pathlib import Path

import numpy as np
import typer
from stopwatch import print_measurement

VOLUME_COUNT, ROI_COUNT, OUTLIER_COUNT = 150, 100, 5
ATLASES = ("Gordon", "Glasser", "Tian")
OTHER_SUFFIXES = (
    "stat-coverage_bold.tsv",
    "stat-pearsoncorrelation_relmat.tsv",
    "stat-reho_bold.tsv",
)


def write_subject(directory: Path, subject: str, values: np.ndarray) -> None:
    func_directory = directory / subject / "func"
    func_directory.mkdir(parents=True)
    prefix = f"{subject}_task-rest"
    flags = ["1"] * OUTLIER_COUNT + ["0"] * (VOLUME_COUNT - OUTLIER_COUNT)
    for suffix, column in (("outliers", flags), ("motion", ["0.1"] * VOLUME_COUNT)):
        (func_directory / f"{prefix}_{suffix}.tsv").write_text(
            "\n".join(["framewise_displacement", *column])
        )
    for atlas in ATLASES:
        for suffix in ("stat-mean_timeseries.tsv", "stat-mean_timeseries.json", *OTHER_SUFFIXES):
            (func_directory / f"{prefix}_space-fsLR_atlas-{atlas}_{suffix}").touch()
    series_path = (
        func_directory / f"{prefix}_space-fsLR_atlas-{ATLASES[0]}_stat-mean_timeseries.tsv"
    )
    rows = [[f"LH_Vis_{roi}" for roi in range(ROI_COUNT)], *values.tolist()]
    series_path.write_text("\n".join(map("\t".join, rows)))
    series_path.with_suffix(".json").write_text('{"RepetitionTime": 2.0}')


def write_derivatives(directory: Path, subject_count: int) -> None:
    rng = np.random.default_rng(0)
    formatted_values = np.array(
        [f"{value:.6f}" for value in rng.normal(size=100_000)], dtype=object
    )
    rows = ["participant_id\tgroup"]
    for index in range(subject_count):
        values = rng.choice(formatted_values, (VOLUME_COUNT, ROI_COUNT))
        if index % 10 == 0:
            values[:, rng.integers(ROI_COUNT)] = "n/a"
        write_subject(directory, f"sub-{index:05d}", values)
        rows.append(f"sub-{index:05d}\t{rng.integers(2)}")
    (directory / "participants.tsv").write_text("\n".join(rows))


def main(subjects: str = "100,1000,5000") -> None:
    print("| Subjects | Seconds | GB |\n|---|---|---|")
    for subject_count in map(int, subjects.split(",")):
        with tempfile.TemporaryDirectory() as directory:
            write_derivatives(Path(directory), subject_count)
            print_measurement(
                f"{subject_count:,}",
                "-m",
                "bench",
                "data",
                "check",
                directory,
                "--atlas",
                ATLASES[0],
            )


if __name__ == "__main__":
    typer.run(main)
