"""Selection of scans by task, atlas, space and other BIDS entities."""

from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from functools import partial
from typing import Any

from bench.core.errors import BenchError, validate_choice
from bench.core.options import ensure_list, format_option, parse_pairs
from bench.datasets.options import Pairs
from bench.datasets.readers.bids.layout import BidsFile

RUN_ENTITIES = ("sub", "ses", "run")  # the entities that may vary within a cohort
SPACE_MODIFIERS = ("cohort", "res")  # the entities that `space` selects besides the template
OPTION_BY_ENTITY = {"task": "task", "space": "space", "atlas": "atlas", "seg": "atlas"}


def parse_entities(entities: Pairs) -> list[tuple[str, Any]]:
    """Return the lower-case name and the labels of each item of the option `entity`."""
    usage = f"{format_option('entity')} takes NAME=LABEL, as in acq=mb"
    return [(name.lower(), labels) for name, labels in parse_pairs(entities, usage)]


class ScanSelector:
    """Filter that applies one option at a time, and records the selected and missing values."""

    def __init__(self, files: Sequence[BidsFile], entities: Pairs) -> None:
        self.files = list(files)
        self.selected_labels: dict[str, str] = {}  # part of the cohort's name
        self._missing_options: list[str] = []
        requested: dict[str, list[str]] = defaultdict(list)
        for name, labels in parse_entities(entities):
            if name in OPTION_BY_ENTITY:
                raise BenchError(f"Select the {name} with {format_option(OPTION_BY_ENTITY[name])}.")
            requested[name] += map(str, ensure_list(labels) or [""])
        for entity, labels in sorted(requested.items()):
            self.selected_labels[entity] = "+".join(self._filter_by_labels(entity, labels))
        self._requested_entities = set(requested)

    def select_label(
        self, option: str, value: str | None, get_label: Callable[[BidsFile], str]
    ) -> None:
        """Keep the files labelled `value`. If it is None, require `option` unless all agree."""
        files_by_label = _group_files(self.files, get_label)
        if value is None and len(files_by_label) > 1:
            candidates = [
                f"{label} ({_format_subject_count(files)})"
                for label, files in files_by_label.items()
            ]
            self.add_missing_option(option, ", ".join(candidates))
            return
        label = (
            next(iter(files_by_label))
            if value is None
            else _validate_label(option, value, files_by_label)
        )
        self.files, self.selected_labels[option] = files_by_label[label], label

    def select_task(self, task: str | None) -> None:
        """Keep the files of one task."""
        self.select_label("task", task, lambda file: file.get_label("task"))

    def select_space(self, space: str | None) -> None:
        """Keep the files in one space. Each cohort and resolution of a template is a space."""
        modifier_labels = defaultdict(set)
        for file in self.files:
            for entity in set(SPACE_MODIFIERS) - self._requested_entities:
                modifier_labels[file.get_label("space"), entity].add(file.get_label(entity))

        def format_space(file: BidsFile) -> str:  # in the syntax of fMRIPrep's --output-spaces
            template = file.get_label("space")
            varying = [
                entity
                for entity in SPACE_MODIFIERS
                if file.get_label(entity) and len(modifier_labels[template, entity]) > 1
            ]
            return ":".join(
                [template, *(f"{entity}-{file.get_label(entity)}" for entity in varying)]
            )

        spaces = _group_files(self.files, format_space)
        if space is not None and space.lower() not in map(str.lower, spaces):
            # `space` has more or fewer modifiers than those that vary between the files.
            template, *modifiers = space.split(":")
            self._filter_by_labels("space", [template])
            for modifier in modifiers:
                self._filter_by_labels(modifier.partition("-")[0], [modifier])
            space = None
        self.select_label("space", space, format_space)
        if len(spaces) == 1:
            del self.selected_labels["space"]  # redundant in the cohort's name

    def flag_ambiguous_entities(self, ignored: Collection[str] = ()) -> None:
        """Require a value for each entity, except `ignored`, that still varies between files."""
        if self._missing_options:  # setting those options may remove the variation
            return
        resolved = {
            *RUN_ENTITIES,
            *OPTION_BY_ENTITY,
            *SPACE_MODIFIERS,
            *ignored,
            *self._requested_entities,
        }
        directions = {
            (file.subject, file.get_label("dir")) for file in self.files if file.get_label("dir")
        }
        if len(directions) > len({subject for subject, _ in directions}):
            resolved.add("dir")  # a subject's runs alternate in phase-encoding direction
        for entity in sorted({name for file in self.files for name in file.entities} - resolved):
            files_by_label = _group_files(self.files, partial(BidsFile.get_label, entity=entity))
            if len(files_by_label) > 1:
                candidates = [
                    f"{entity}={label} ({_format_subject_count(files)})"
                    for label, files in files_by_label.items()
                ]
                self.add_missing_option(
                    "entity", f"{', '.join(candidates)}; or several comma-separated labels"
                )

    def _filter_by_labels(self, entity: str, labels: Sequence[str]) -> list[str]:
        """Keep the files with one of `labels`, and return `labels` as the file names spell them."""
        files_by_label = _group_files(self.files, partial(BidsFile.get_label, entity=entity))
        if list(files_by_label) == ["none"]:
            raise BenchError(f"Cannot select by {entity!r}: no scan's file name has that entity.")
        selected = {_validate_label(entity, label, files_by_label) for label in labels}
        self.files = [file for file in self.files if (file.get_label(entity) or "none") in selected]
        return sorted(selected)

    def add_missing_option(self, option: str, candidates: str) -> None:
        """Record that `option` is required, with a description of its valid values."""
        self._missing_options.append(f"{format_option(option)}: {candidates}")

    def check_missing_options(self, dataset_description: str) -> None:
        """Raise one `BenchError` that lists all missing options, if there are any."""
        if self._missing_options:
            header = f"{dataset_description} requires these options:"
            raise BenchError("\n  ".join([header, *self._missing_options]))


def _group_files(
    files: Sequence[BidsFile], get_label: Callable[[BidsFile], str]
) -> dict[str, list[BidsFile]]:
    files_by_label = defaultdict(list)
    for file in files:
        files_by_label[get_label(file) or "none"].append(file)
    return dict(sorted(files_by_label.items()))


def _validate_label(entity: str, label: str, valid_labels: Collection[str]) -> str:
    if label in valid_labels:  # two labels may differ only in letter case
        return label
    return validate_choice(entity, str(label).removeprefix(f"{entity}-"), valid_labels)


def _format_subject_count(files: Sequence[BidsFile]) -> str:
    count = len({file.subject for file in files})
    return "1 subject" if count == 1 else f"{count:,} subjects"
