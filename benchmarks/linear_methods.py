"""Time `tangent-lr` on simulated cohorts, beside another version of the package and nilearn.

    python benchmarks/linear_methods.py DIRECTORY [--baseline SITE_DIRECTORY] [--cases small,fit]

DIRECTORY receives the cohorts, 1.3 GB. SITE_DIRECTORY holds the other version, as installed by
`pip install --no-deps --target`. Each cell is a whole process, with all labels and one seed.
"""

import os
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import typer
from stopwatch import measure_command

FACTOR_COUNT, SITE_COUNT = 12, 4
RUN = "run --methods tangent-lr --seeds 1 --results {output}"
FIT = "fit --method tangent-lr --out {output}"


@dataclass(frozen=True)
class Case:
    shape: tuple[int, int, int]  # subjects × time points × ROIs
    command: str
    process_count: int = 1


CASES = {
    "small": Case((100, 150, 100), RUN),
    "fit": Case((300, 200, 400), FIT),
    "adjust": Case((300, 200, 400), f"{RUN} --adjust age --harmonise site"),
    "700": Case((700, 170, 116), f"{RUN} --protocol fixed"),
    "5000": Case((5000, 170, 116), f"{RUN} --protocol fixed"),
    "7000": Case((7000, 170, 116), f"{RUN} --protocol fixed"),
    "one-fit": Case((700, 170, 116), FIT),
    "two-fits": Case((700, 170, 116), FIT, process_count=2),
}


def write_cohort(directory: Path, shape: tuple[int, int, int]) -> Path:
    """Write series whose factor loadings depend on the subject, the site and the label."""
    subject_count, timepoint_count, roi_count = shape
    manifest = directory / "x".join(map(str, shape)) / "manifest.csv"
    if manifest.exists():
        return manifest
    manifest.parent.mkdir(parents=True)
    rng, rows = np.random.default_rng(shape), []
    common, effect, *site_effects = rng.normal(size=(2 + SITE_COUNT, FACTOR_COUNT, roi_count))
    for index in range(subject_count):
        label, site = rng.integers(2), rng.integers(SITE_COUNT)
        loadings = common + rng.normal(size=common.shape) + 0.2 * site_effects[site]
        loadings += 0.07 * (label + rng.normal()) * effect
        series = rng.normal(size=(timepoint_count, FACTOR_COUNT)) @ loadings
        series += 4 * rng.normal(size=series.shape)
        np.save(manifest.with_name(f"{index}.npy"), series.astype(np.float32))
        split = "train" if index % 5 else "test"
        rows.append((f"s{index}", f"{index}.npy", label, site, rng.uniform(8, 60), 2.0, split))
    columns = ["subject", "path", "label", "site", "age", "tr", "split"]
    pd.DataFrame(rows, columns=columns).to_csv(manifest, index=False)
    return manifest


def measure_case(case: Case, manifest: Path, site_directory: Path | None) -> str:
    environment = {"PYTHONPATH": str(site_directory)} if site_directory else {}
    dataset = ["--dataset", manifest, "--orientation", "time-by-roi"]

    def measure_process(_: int) -> tuple[float, float]:
        with tempfile.TemporaryDirectory() as output:
            arguments = case.command.format(output=output).split()
            return measure_command("-Pm", "bench", *arguments, *dataset, **environment)

    with ThreadPoolExecutor(case.process_count) as executor:
        seconds, gigabytes = max(executor.map(measure_process, range(case.process_count)))
    return f"{seconds:.1f} s, {gigabytes:.1f} GB"


def main(directory: Path, baseline: Path | None = None, cases: str = ",".join(CASES)) -> None:
    versions = {"Baseline": baseline, "Ours": None} if baseline else {"Ours": None}
    print(f"{os.process_cpu_count()} cores, Python {sys.version.split()[0]}\n")
    print(f"| Case | Shape | {' | '.join(versions)} |\n|---|---{'|---' * len(versions)}|")
    for name in cases.split(","):
        case = CASES[name]
        manifest = write_cohort(directory, case.shape)
        cells = [measure_case(case, manifest, site) for site in versions.values()]
        print(f"| {name} | {manifest.parent.name} | {' | '.join(cells)} |", flush=True)
        if name == "small":
            script = Path(__file__).with_name("nilearn_baseline.py")
            seconds, _ = measure_command(script, manifest, OMP_NUM_THREADS="1")
            print(f"| small, nilearn | {manifest.parent.name} | {seconds:.1f} s |", flush=True)


if __name__ == "__main__":
    typer.run(main)
