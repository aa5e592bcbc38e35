"""Time the commands that read many files, and the first run, with start-up.

    python benchmarks/commands.py DIRECTORY

DIRECTORY holds abide.tar.xz and adhd.tar.xz, or any archives of those names that `--from` takes.
"""

import os
import shutil
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import typer
from stopwatch import print_measurement

from bench.evaluation.variants import Variant
from bench.storage import documents
from bench.storage.paths import list_fit_paths
from bench.storage.records import ConfigurationMetadata, StoredFit


def time_command(line: str, note: str = "") -> None:
    print_measurement(f"`bench {line}`{note and ', '}{note}", "-m", "bench", *line.split())


def write_manifest(file_count: int) -> None:
    random, rows = np.random.default_rng(0), []
    Path("scans").mkdir(exist_ok=True)
    lines = [",".join(f"{x:.6f}" for x in row) for row in random.normal(size=(2000, 116))]
    header = ",".join(f"Region_{roi}" for roi in range(116))
    for index in range(file_count):
        Path(f"scans/{index}.csv").write_text("\n".join([header, *random.choice(lines, 170)]))
        rows.append({"subject": index, "path": f"scans/{index}.csv", "label": index % 2})
    pd.DataFrame(rows).to_csv(f"{file_count}.csv", index=False)


def replicate_results(source: Path, copy_count: int) -> None:
    """Copy one stored configuration under other variants, each with a 200-epoch loss curve."""
    curves = {"pretrain": np.linspace(9, 1, 200).round(4).tolist()}
    for path in list_fit_paths(source):
        documents.save_record(path, replace(documents.load_record(path, StoredFit), curves=curves))
    metadata = documents.load_record(source / "main.json", ConfigurationMetadata)
    shutil.copytree(source.with_name("subjects"), "many/subjects")
    for index in range(copy_count):
        copy = Path(shutil.copytree(source, f"many/row{index}"))
        variant = Variant(settings={"copy": index})
        documents.save_record(copy / "main.json", replace(metadata, variant=variant))


def main(archives: Path) -> None:
    archives = archives.resolve()
    with tempfile.TemporaryDirectory() as directory:
        os.chdir(directory)
        os.environ["BENCH_DATA"] = str(Path("cache").resolve())
        print("| Command | Seconds | Peak GB |\n|---|---|---|")
        time_command("--help")
        for name in ("abide", "adhd"):
            Path(f"{name}.tar.xz").symlink_to(archives / f"{name}.tar.xz")
            time_command(f"data fetch {name} --from {name}.tar.xz")
        time_command("data check abide")
        for file_count in (100, 5000):
            write_manifest(file_count)
            time_command(f"data check {file_count}.csv", f"{file_count:,} files of 170 × 116")
        time_command("run --methods all --dataset synthetic --quick")
        time_command("run --methods all --dataset synthetic --quick", "repeated")
        time_command("run --methods correlation-lr --dataset abide --results one")
        replicate_results(next(Path("one").glob("abide-*")), 200)
        time_command("table --results many", "5,000 fits")
        time_command("export --results many", "5,000 fits")
        os.chdir(archives)


if __name__ == "__main__":
    typer.run(main)
