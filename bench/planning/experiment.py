"""Experiments: the arguments of one `bench run` or `bench study`, and their TOML files.

The keys of a file are the options' Python names. Top-level keys apply to each [[run]] and
[[study]] table. Without such tables, they define one run.
"""

import re
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from types import UnionType
from typing import Any, get_args

import msgspec
import numpy as np
import tomli_w

from bench.core.errors import BenchError, make_unknown_name_error, validate_choice
from bench.core.options import ensure_list, get_changed_options, list_options, parse_pairs
from bench.datasets.auxiliary import resolve_inline_paths
from bench.datasets.loading import BUILT_IN, parse_datasets
from bench.datasets.options import CohortOptions
from bench.datasets.paths import expand_user_path
from bench.datasets.readers.manifest import has_matching_files
from bench.evaluation.studies.base import MAIN_STUDY, Study
from bench.evaluation.studies.registry import STUDIES, get_study
from bench.planning.options import RunOptions, SourceOptions

OPTION_CLASSES: dict[str, Any] = {
    "options": RunOptions,
    "cohort_options": CohortOptions,
    "source_options": SourceOptions,
}
OPTIONS = {option.name: option for cls in OPTION_CLASSES.values() for option in fields(cls)}
REPEATABLE_OPTIONS = {name for name, option in OPTIONS.items() if option.default == ()}
# In an experiment file, paths in these options are relative to the file's directory.
PATH_OPTIONS = {"methods", "dataset"} | {
    name for name, option in OPTIONS.items() if option.metadata.get("may_be_path")
}
STUDY_COHORT_KEY = "cohort_name"  # the option `name` in a [[study]] table, which has its own


@dataclass(frozen=True)
class Experiment:
    """The methods, datasets and options of one run or study."""

    methods: Any
    dataset: Any
    study: Study = MAIN_STUDY
    options: RunOptions = field(default_factory=RunOptions)
    cohort_options: CohortOptions = field(default_factory=CohortOptions)
    source_options: SourceOptions = field(default_factory=SourceOptions)

    @property
    def keys(self) -> dict[str, Any]:
        """The arguments that differ from their defaults."""
        keys = {"methods": self.methods, "dataset": self.dataset}
        for name in OPTION_CLASSES:
            keys |= get_changed_options(getattr(self, name))
        return {name: value for name, value in keys.items() if value is not None}

    def to_toml(self) -> str:
        """Return TOML that reproduces the experiment from any directory, on any hardware."""
        absolute_keys = _anchor_files(_resolve_paths(self.keys, Path.cwd()), Path.cwd())
        keys = {
            name: _to_toml_value(value)
            for name, value in absolute_keys.items()
            if name not in list_options(RunOptions, "machine_specific")
        }
        if self.study is MAIN_STUDY:
            return tomli_w.dumps(keys)
        if "name" in keys:
            keys[STUDY_COHORT_KEY] = keys.pop("name")
        return tomli_w.dumps({"study": [{"name": self.study.name, **keys}]})


def is_experiment_file(value: object) -> bool:
    """Return whether `value` is the path of a TOML file."""
    return isinstance(value, str | Path) and str(value).lower().endswith(".toml")


def read_experiments(path: Path, overrides: Mapping[str, Any]) -> list[Experiment]:
    """Read the runs of a file, followed by its studies. `overrides` replace the file's keys."""
    try:
        shared = tomllib.loads(path.read_text("utf-8-sig"))
    except FileNotFoundError:
        raise BenchError(f"The experiment file {path} does not exist.") from None
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise BenchError(f"{path} is not valid TOML: {error}") from error
    tables = []
    for table_type in ("run", "study"):
        value = shared.pop(table_type, [])
        for number, table in enumerate(value if isinstance(value, list) else [value], 1):
            if not isinstance(table, dict):
                raise BenchError(
                    f"{path}: the key {table_type} must be a table, as in [[{table_type}]]."
                )
            tables.append((table_type, f"{path}, {table_type} {number}", table))
    experiments = []
    for table_type, location, table in tables or [("run", str(path), {})]:
        try:
            own_keys = dict(table)
            study = _pop_study(own_keys) if table_type == "study" else MAIN_STUDY
            keys = _resolve_paths(
                _merge_keys(_validate_keys(shared), _validate_keys(own_keys)), path.parent
            )
            keys = _merge_keys(keys, overrides)
            if "files" not in overrides:
                keys = _anchor_files(keys, path.parent)
            experiments.append(_make_experiment(study, keys))
        except BenchError as error:
            raise BenchError(f"{location}: {error}") from error
    return experiments


def _merge_keys(base: Mapping[str, Any], overrides: Mapping[str, Any]) -> dict[str, Any]:
    """Return `base` updated with `overrides`. Repeatable options are merged name by name."""
    merged = {**base, **overrides}
    for key in base.keys() & overrides.keys() & REPEATABLE_OPTIONS:
        inherited, own_values = (
            parse_pairs(k[key], f"{key} takes NAME=VALUE") for k in (base, overrides)
        )
        names = {name.lower() for name, _ in own_values}
        # A setting for every method also replaces those that name a method.
        pairs = [p for p in inherited if names.isdisjoint({p[0].lower(), _strip_method(p[0])})]
        pairs += own_values
        merged[key] = dict(pairs)
        if len(merged[key]) < len(pairs):  # only a list can hold a name twice
            merged[key] = [
                f"{name}={','.join(map(str, ensure_list(value)))}" for name, value in pairs
            ]
    return merged


def _strip_method(setting: str) -> str:
    return setting.lower().rpartition(".")[2]


def _anchor_files(keys: Mapping[str, Any], directory: Path) -> dict[str, Any]:
    """Return the keys with a `files` relative to `directory`, or else to the manifest.

    In the second case it stays relative where it can, since its text is part of the fits' keys.
    """
    if not keys.get("files") or "dataset" not in keys:
        return dict(keys)
    pattern, base_directory = expand_user_path(str(keys["files"])), directory
    datasets = [d for d in parse_datasets(keys["dataset"]) if isinstance(d, str | Path)]
    manifests = [path for path in map(expand_user_path, datasets) if path.is_file()]
    options = CohortOptions(**{k: keys[k] for k in ("files", "column", "sheet") if k in keys})
    if manifests and not any(has_matching_files(path, options, directory) for path in manifests):
        base_directory = manifests[0].parent
        is_shadowed = has_matching_files(manifests[0], options, Path())
        if not is_shadowed or base_directory.resolve() == Path.cwd().resolve():
            return dict(keys)
    return {**keys, "files": str(base_directory / pattern)}


def _pop_study(table: dict[str, Any]) -> Study:
    """Remove the study's `name` from its `table`, and leave the cohort's name under that key."""
    keys = {key.lower().replace("-", "_"): key for key in table}
    if "name" not in keys:
        raise BenchError("the key name is missing.")
    study = get_study(validate_choice("study", str(table.pop(keys["name"])), STUDIES))
    if STUDY_COHORT_KEY in keys:
        table["name"] = table.pop(keys[STUDY_COHORT_KEY])
    return study


def _make_experiment(study: Study, keys: dict[str, Any]) -> Experiment:
    required = ("methods", "dataset") if study is MAIN_STUDY else ("dataset",)
    if missing := [name for name in required if name not in keys]:
        raise BenchError(f"the key {missing[0]} is missing.")
    experiment = Experiment(keys.get("methods"), keys["dataset"], study)
    for name, options in OPTION_CLASSES.items():
        own_values = {
            option.name: keys[option.name] for option in fields(options) if option.name in keys
        }
        experiment = replace(experiment, **{name: options(**own_values)})
    return experiment


def _validate_keys(table: Mapping[str, Any]) -> dict[str, Any]:
    """Return `table` with Python key names, after checking the type of each value."""
    types: dict[str, Any] = {"methods": str | list[str], "dataset": str | list[str]}
    types |= {name: option.type for name, option in OPTIONS.items()}
    validated = {}
    for key, value in table.items():
        name = "settings" if key == "set" else key.lower().replace("-", "_")
        if name not in types:
            raise make_unknown_name_error("key", key, types)
        if name == "settings" and isinstance(value, dict):
            value = _flatten_settings(value)
        if not _has_type(value, types[name]):
            description = OPTIONS[name].metadata["help"] if name in OPTIONS else "It takes text."
            raise BenchError(f"the key {key} cannot be {value!r}. {description}")
        validated[name] = value
    return validated


def _has_type(value: object, annotation: Any) -> bool:
    """Check each member of a union separately, since msgspec rejects `str | Path`."""
    if isinstance(annotation, str):  # datasets, which a file can only name
        annotation = str | list[str]
    for member in get_args(annotation) if isinstance(annotation, UnionType) else [annotation]:
        try:
            msgspec.convert(value, member)
        except msgspec.ValidationError:
            continue
        return True
    return False


def _flatten_settings(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Restore dotted keys, since TOML parses `fenet.gamma = 1` as a nested table."""
    flattened: dict[str, Any] = {}
    for key, value in settings.items():
        inner = {f"{key}.{name}": v for name, v in value.items()} if isinstance(value, dict) else {}
        flattened |= inner or {key: value}
    return flattened


def _resolve_paths(keys: Mapping[str, Any], directory: Path) -> dict[str, Any]:
    def resolve_item(item: object, is_data: bool) -> object:
        if not isinstance(item, str | Path) or str(item).lower() in BUILT_IN:
            return item
        path = directory / expand_user_path(str(item))
        if (match := re.fullmatch(r"(.+?)(\[.*\])", str(item))) and not path.exists():
            options = resolve_inline_paths(match[2], directory)  # a cohort with its own options
            return f"{resolve_item(match[1], is_data)}{options}"
        return str(path.resolve()) if path.suffix or (path.exists() and is_data) else item

    resolved = dict(keys)
    for name in keys.keys() & PATH_OPTIONS:
        value = keys[name]
        is_single_path = (
            isinstance(value, str) and (directory / value).exists()
        )  # a path may hold a comma
        items = [
            resolve_item(item, is_data=name != "methods")
            for item in ([value] if is_single_path else ensure_list(value))
        ]
        resolved[name] = items[0] if len(items) == 1 else items
    if "results" in keys:
        resolved["results"] = str(directory / expand_user_path(str(keys["results"])))
    return resolved


def _to_toml_value(value: Any) -> Any:
    """Convert `value` to a TOML type. Other Python objects become a placeholder."""
    if isinstance(value, Mapping):
        return {str(key): _to_toml_value(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_to_toml_value(item) for item in value]
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, Path):
        return str(value)
    return f"<from Python: {getattr(value, '__name__', type(value).__name__)}>"
