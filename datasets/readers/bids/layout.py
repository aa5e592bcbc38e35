"""Index of the files in a BIDS derivatives directory, with their entities."""

import os
import re
import sys
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from bench.core.errors import BenchError

# The entities that identify an acquired run. All others describe its processing.
ACQUISITION_ENTITIES = ("sub", "ses", "task", "acq", "ce", "dir", "run")
# Motion and outlier files are specific to a reconstruction and to an XCP-D configuration.
VARIANT_ENTITIES = ("rec", "hash")
# Files with any other suffix are not indexed.
INDEXED_SUFFIXES = (
    "_timeseries.tsv",
    "_timeseries.ptseries.nii",
    "_timeseries.json",
    "_regressors.tsv",
    "_motion.tsv",
    "_outliers.tsv",
    "_bold.nii.gz",
    "_bold.json",
)

Acquisition = tuple[str, ...]  # the label of each of ACQUISITION_ENTITIES, or ""


@dataclass(frozen=True, slots=True)
class BidsFile:
    """File with a BIDS name, such as sub-01_task-rest_run-1_motion.tsv."""

    directory: str
    name: str
    entities: dict[str, str]  # {"sub": "01", "task": "rest", "run": "1"}
    suffix: str  # with the extension: "motion.tsv"

    @property
    def path(self) -> Path:
        """Path of the file."""
        return Path(self.directory, self.name)

    @property
    def subject(self) -> str:
        """Subject ID, with its "sub-" prefix."""
        return f"sub-{self.entities['sub']}"

    @property
    def acquisition(self) -> Acquisition:
        """Labels that identify the acquired run."""
        return tuple(map(self.get_label, ACQUISITION_ENTITIES))

    def get_label(self, entity: str) -> str:
        """Return the label of `entity`, or "" if the name lacks it."""
        return self.entities.get(entity, "")


class Layout:
    """Index of a derivatives directory, built in a single traversal."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self.subjects: set[str] = set()  # includes subjects whose directory is empty
        try:
            self.files = sorted(self._iter_files(str(directory)), key=_make_sort_key)
        except OSError as error:
            raise BenchError(f"Cannot list {error.filename}: {error.strerror}.") from error
        self._files_by_acquisition = defaultdict(list)
        for file in self.files:
            self._files_by_acquisition[file.acquisition].append(file)

    def find_associated_files(self, file: BidsFile, *suffixes: str) -> list[BidsFile]:
        """Return the files with one of `suffixes` from the same run and variant as `file`."""
        return [
            other
            for other in self._files_by_acquisition[file.acquisition]
            if other.suffix in suffixes
            and all(
                other.get_label(entity) in ("", file.get_label(entity))
                for entity in VARIANT_ENTITIES
            )
        ]

    def _iter_files(self, directory: str) -> Iterator[BidsFile]:
        with os.scandir(directory) as entries:
            for entry in entries:
                name = entry.name
                if name.startswith("sub-") and name.endswith(INDEXED_SUFFIXES):
                    yield _parse_filename(directory, name)
                elif (name == "func" or name.startswith(("sub-", "ses-"))) and entry.is_dir():
                    if name.startswith("sub-"):
                        self.subjects.add(name)
                    yield from self._iter_files(entry.path)


def _parse_filename(directory: str, name: str) -> BidsFile:
    *pairs, suffix = name.split("_")
    parts = (pair.partition("-") for pair in pairs)
    # Interning saves memory, since the same few strings occur in every name.
    entities = {sys.intern(entity): sys.intern(label) for entity, _, label in parts}
    return BidsFile(directory, name, entities, sys.intern(suffix))


def _make_sort_key(file: BidsFile) -> tuple[str, str]:
    """Return a key that sorts run-2 before run-10."""
    return re.sub(r"(?<=_run-)\d+", lambda match: match[0].zfill(9), file.name), file.directory
