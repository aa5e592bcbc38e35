"""Time each feature through the command line and Python, on a small and a large cohort.

    python benchmarks/features.py

Each cell is a new process. Python's time omits starting the interpreter and `import bench`. The
cohorts `abide`, `adhd`, `cnp` and `abide-pcp` on CC200, and the atlases `aal`, `cc200` and `yeo7`,
must be fetched.
"""

import contextlib
import shutil
import tempfile
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from multiprocessing import get_context
from typing import Any

import numpy as np
import pandas as pd
from stopwatch import measure_command

import bench

Options = dict[str, Any]

ABIDE, ABIDE_CC200 = {"dataset": "abide"}, {"dataset": "abide-pcp", "atlas": "cc200"}
# A cohort, a disjoint one on the other atlas, and the seed count of the stored results.
SMALL = ABIDE | {"only_sites": "USM,YALE"}, ABIDE_CC200 | {"only_sites": "NYU"}, 1
LARGE = ABIDE_CC200 | {"exclude_sites": "NYU,CALTECH"}, ABIDE | {"only_sites": "NYU"}, 5
COMMANDS = {"check": "data check", "format_table": "table"}  # where the function's name differs


@dataclass(frozen=True)
class Case:
    function_name: str
    options: Options
    argument: str = ""  # positional on the command line


def write_matrix_cohort(cohort_options: Options) -> Options:
    """Write the cohort as a stack of correlation matrices and a table."""
    cohort = bench.load_cohort(**cohort_options)
    np.save("stack.npy", cohort.scans.connectivity())
    table = pd.DataFrame({"subject": cohort.subjects, "label": cohort.labels})
    table.to_csv("participants.csv", index=False)
    return {"dataset": "participants.csv", "files": "stack.npy", "stack_order": "table"}


def prepare_cases(cohort: Options, source_options: Options, seed_count: int) -> dict[str, Case]:
    """Write the cases' inputs to the working directory, and return the cases in order."""
    inline = [f"{name}={value}" for name, value in source_options.items() if name != "dataset"]
    source = f"{source_options['dataset']}[{' '.join(inline)}]"
    bench.fit("tangent-lr", **source_options, out="source-model")
    for options in (cohort, {"dataset": "adhd,cnp"}):
        bench.run(
            "tangent-lr,correlation-lr,confounds", **options, results="stored", seeds=seed_count
        )
    selection = {name: value for name, value in cohort.items() if name != "dataset"}

    def make_run(cohort: Options = cohort, **options: object) -> Case:
        defaults = {"methods": "tangent-lr", "seeds": 1, "labels": 0.2, "results": "new"}
        return Case("run", cohort | defaults | options)

    return {
        "`data check`": Case("check", selection, cohort["dataset"]),
        "`run`": make_run(),
        "`run --files stack.npy`": make_run(write_matrix_cohort(cohort)),
        "`run --target age`": make_run(target="age"),
        "`run --adjust age,sex --harmonise site`": make_run(adjust="age,sex", harmonise="site"),
        "`run --permutations 20`": make_run(permutations=20),
        "`run --search tpe`": make_run(search="tpe"),
        "`run --test-on`, other atlas": make_run(test_on=source),
        "`run --borrow`, other atlas": make_run(borrow=source),
        "`run --borrow MODEL`, other atlas": make_run(borrow="source-model"),
        "`run --methods svm,cpm`": make_run(methods="svm,cpm"),
        "`fit`": Case("fit", cohort | {"method": "tangent-lr", "out": "model"}),
        "`predict`": Case("predict", cohort, "model"),
        "`explain`": Case("explain", {"out": "new"}, "model"),
        "`table`": Case("format_table", {"results": "stored"}),
        "`compare --pooled`": Case("compare", {"results": "stored", "pooled": True}),
        "`report --model`": Case("report", {"results": "stored", "model": "model"}),
    }


def time_command(case: Case) -> float:
    flags = [
        f"--{name.replace('_', '-')}" + ("" if value is True else f"={value}")
        for name, value in case.options.items()
    ]
    command = COMMANDS.get(case.function_name, case.function_name)
    return measure_command("-m", "bench", *command.split(), *case.argument.split(), *flags)[0]


def time_function(case: Case) -> float:
    warnings.simplefilter("ignore")
    start = time.perf_counter()
    getattr(bench, case.function_name)(*case.argument.split(), **case.options, quiet=True)
    return time.perf_counter() - start


def time_python_call(case: Case) -> float:
    with ProcessPoolExecutor(1, get_context("spawn")) as process:
        return process.submit(time_function, case).result()


def main() -> None:
    seconds: dict[str, list[float]] = {}
    for inputs in (SMALL, LARGE):
        with tempfile.TemporaryDirectory() as directory, contextlib.chdir(directory):
            for title, case in prepare_cases(*inputs).items():
                for time_case in (time_command, time_python_call):
                    shutil.rmtree("new", ignore_errors=True)
                    seconds.setdefault(title, []).append(time_case(case))
    print("| Feature | Small, command line | Small, Python | Large, command line | Large, Python |")
    print("|---|---|---|---|---|")
    for title, row in seconds.items():
        print(f"| {title} |", " | ".join(f"{value:.1f}" for value in row), "|")


if __name__ == "__main__":
    main()
