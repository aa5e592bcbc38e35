"""Layout of a results directory: one subdirectory per configuration, and one file per fit.

::

    abide-cv-fenet-<key>/main.json                   metadata of `bench run`, or <study>.json
    abide-cv-fenet-<key>/seed0-fold0.json.gz         one fit
    abide-cv-fenet-<key>/permutations-fold0.json.gz  one fold's scores under permuted labels
    subjects/<key>.json.gz                           a cohort's families and covariates
    searches/<key>/seed0-fold0.journal               the trials of one fold's search
    experiment-<hash>.toml                           experiment file that repeats a run or study
"""

import re
from pathlib import Path

from bench.core.hashing import compute_hash

DEFAULT_RESULTS_DIRECTORY = Path("results/runs")


def make_safe_filename(*parts: str) -> str:
    """Join `parts` into a file name that is valid on every operating system."""
    return "-".join(re.sub(r"[^A-Za-z0-9]+", "-", part).strip("-")[:40] or "x" for part in parts)


def get_metadata_path(configuration_directory: Path, study: str) -> Path:
    """Return the path of a configuration's metadata for `study`."""
    return configuration_directory / f"{study}.json"


def list_metadata_paths(results_directory: Path, study: str) -> list[Path]:
    """Return the sorted metadata paths of all configurations of `study`."""
    return sorted(results_directory.glob(f"*/{study}.json"))


def get_fit_path(configuration_directory: Path, seed: int, fold: int) -> Path:
    """Return the path of a configuration's fit for `seed` and `fold`."""
    return configuration_directory / f"seed{seed}-fold{fold}.json.gz"


def list_fit_paths(configuration_directory: Path) -> list[Path]:
    """Return the paths of a configuration's fits, ignoring copies made by users or sync tools."""
    candidates = configuration_directory.glob("seed*")
    return [path for path in candidates if re.fullmatch(r"seed\d+-fold\d+\.json\.gz", path.name)]


def get_journal_path(results_directory: Path, search_key: str, seed: int, fold: int) -> Path:
    """Return the path of the search journal for `seed` and `fold`."""
    return results_directory / "searches" / search_key / f"seed{seed}-fold{fold}.journal"


def get_experiment_path(results_directory: Path, toml: str) -> Path:
    """Return the content-addressed path of the experiment file with the text `toml`."""
    return results_directory / f"experiment-{compute_hash(toml)}.toml"


def get_null_scores_path(configuration_directory: Path, fold: int) -> Path:
    """Return the path of the permutation scores of `fold`."""
    return configuration_directory / f"permutations-fold{fold}.json.gz"


def get_subject_table_path(results_directory: Path, key: str) -> Path:
    """Return the path of the `SubjectTable` with the content hash `key`."""
    return results_directory / "subjects" / f"{key}.json.gz"
