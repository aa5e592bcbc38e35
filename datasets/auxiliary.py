"""Loading of auxiliary cohorts (`borrow`, `pretrain_on`, `test_on`) with the primary cohorts."""

import re
import shlex
from collections.abc import Sequence
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

from bench.core.errors import BenchError, validate_choice
from bench.core.options import list_options
from bench.datasets.builtin.abide_pcp import ATLASES, AbidePcp
from bench.datasets.cohort import Cohort
from bench.datasets.loading import detect_source_type, load_datasets, parse_datasets
from bench.datasets.options import BIDS_DIRECTORY, AuxiliaryOptions, CohortOptions, is_applicable
from bench.datasets.paths import expand_user_path
from bench.datasets.readers.atlas_files import is_atlas_source


def load_with_auxiliary(
    datasets: Any,
    auxiliary_datasets: Sequence[tuple[Any, bool]],
    options: CohortOptions,
    labelled: bool = True,
) -> tuple[list[Cohort], list[Cohort]]:
    """Load the primary and the auxiliary cohorts of a run.

    Parameters
    ----------
    datasets : object
        The primary datasets, in any form that `parse_datasets` accepts.
    auxiliary_datasets : sequence of (object, bool)
        Each auxiliary dataset, and whether to read its labels. A name may end in options for
        that dataset alone, as in `abide[exclude-sites=UM+YALE pad]`.
    options : CohortOptions
        The options of `datasets`. Those declared as `shared` also apply to `auxiliary_datasets`.
    labelled : bool
        Whether to read the labels of `datasets`.

    Returns
    -------
    primary_cohorts : list of Cohort
    auxiliary_cohorts : list of Cohort
        One for each item of `auxiliary_datasets`.
    """
    auxiliary_specs = []
    shared_names: set[str] = set()
    for spec, has_labels in auxiliary_datasets:
        dataset, inline_options = _parse_inline_options(spec)
        source_type = detect_source_type(dataset)
        shared_options = _select_shared_options(source_type, options, has_labels)
        shared_names |= shared_options.keys()
        if "atlas" in inline_options or "atlas" not in shared_options:
            shared_options.pop("atlas_labels", None)
        options_class = CohortOptions if "atlas" in inline_options else AuxiliaryOptions
        auxiliary_specs.append(
            (dataset, options_class(**shared_options | inline_options), has_labels)
        )
    source_types = [detect_source_type(dataset) for dataset in parse_datasets(datasets)]
    auxiliary_only = [
        name
        for name in shared_names
        if not any(_is_value_applicable(source_type, name, options) for source_type in source_types)
    ]
    options = replace(options, **{name: getattr(CohortOptions(), name) for name in auxiliary_only})
    primary_cohorts = load_datasets(datasets, options, labelled)
    return primary_cohorts, [
        load_datasets([dataset], dataset_options, has_labels)[0]
        for dataset, dataset_options, has_labels in auxiliary_specs
    ]


def _select_shared_options(
    source_type: str, options: CohortOptions, labelled: bool
) -> dict[str, Any]:
    """Return the values in `options` that apply to an auxiliary dataset of `source_type`."""
    names = set(list_options(CohortOptions, "shared"))
    if not labelled:
        names -= set(list_options(CohortOptions, "reads_labels"))
    shared_options = {
        name: value
        for name, value in options.provided_options.items()
        if name in names and _is_value_applicable(source_type, name, options)
    }
    if "column" in shared_options and not labelled:
        overrides = options.column_overrides
        shared_options["column"] = {
            role: overrides[role] or "none" for role in overrides if role != "label"
        }
    return shared_options


def _is_value_applicable(source_type: str, name: str, options: CohortOptions) -> bool:
    """Return whether the value of the option `name` applies to `source_type`.

    abide-pcp takes only its own atlases, and only XCP-D has atlases that are not named or files.
    """
    if name == "atlas" and source_type == AbidePcp.name:
        return options.atlas in ATLASES
    if name == "atlas" and not (
        is_atlas_source(str(options.atlas)) or Path(str(options.atlas)).suffix
    ):
        return source_type == BIDS_DIRECTORY
    return is_applicable(name, source_type)


def _parse_inline_options(spec: Any) -> tuple[Any, dict[str, Any]]:
    """Split a `spec` such as abide[exclude-sites=UM+YALE pad] into the dataset and its options."""
    match = re.fullmatch(r"(.+?)\[(.*)\]", spec) if isinstance(spec, str) else None
    if not match or expand_user_path(spec).exists():
        return spec, {}
    defaults = {field.name.replace("_", "-"): field.default for field in fields(CohortOptions)}
    values: dict[str, Any] = {}
    try:
        for token in shlex.split(match[2]):
            key, separator, text = token.removeprefix("--").partition("=")
            key = validate_choice(f"option in {spec}", key.replace("_", "-"), defaults)
            name, is_boolean = key.replace("-", "_"), defaults[key] is False
            if is_boolean == bool(separator):
                raise ValueError(f"{key} takes {'no' if is_boolean else 'a'} value")
            takes_list = name in list_options(CohortOptions, "takes_list")
            if re.search("," if takes_list else ",.*=|,$", text):
                raise ValueError("separate options with spaces, and the items of a list with +")
            if defaults[key] == ():
                values[name] = [*values.get(name, ()), text]
            elif takes_list:
                values[name] = text.split("+")
            else:
                values[name] = is_boolean or _parse_value(name, text) or None
    except ValueError as error:
        raise BenchError(f"Cannot parse the options in {spec}: {error}.") from error
    return match[1], values


def resolve_inline_paths(brackets: str, directory: Path) -> str:
    """Return `brackets`, such as [atlas=rois.tsv], with its files resolved against `directory`."""
    keys = "|".join(
        name.replace("_", "[-_]") for name in list_options(CohortOptions, "may_be_path")
    )

    def resolve_token(match: re.Match[str]) -> str:
        path = directory / expand_user_path(match["value"].strip("'\""))
        return match["key"] + shlex.quote(str(path.resolve())) if path.is_file() else match[0]

    pattern = rf"""(?P<key>(?<![^\s\[])(?:--)?(?:{keys})=)(?P<value>'[^']*'|"[^"]*"|[^\s\]]+)"""
    return re.sub(pattern, resolve_token, brackets)


def _parse_value(name: str, text: str) -> int | float | str:
    """Convert `text` to the declared type of the option `name`."""
    annotation = CohortOptions.__annotations__[name]
    if annotation == int | None:
        return int(text)
    return float(text) if annotation == float | None else text
