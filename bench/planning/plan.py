"""Expansion of methods, cohorts and options into configurations."""

from collections.abc import Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, replace
from typing import Any

from bench.core.errors import BenchError, make_unknown_name_error
from bench.core.options import ensure_list, format_option
from bench.datasets.cohort import Cohort
from bench.datasets.preparation.nuisance import (
    attach_nuisance_columns,
    check_batch_column,
    normalize_column_name,
)
from bench.evaluation.configuration import Configuration
from bench.evaluation.fitting import wrap_errors
from bench.evaluation.protocols.base import DEFAULT_FOLD_COUNT, Protocol
from bench.evaluation.protocols.registry import get_protocol_class
from bench.evaluation.studies.base import MAIN_STUDY, Study
from bench.evaluation.variants import Search, Variant
from bench.methods.base import Method
from bench.methods.confounds.steps import add_correction_steps
from bench.methods.registry import MethodSpec
from bench.planning.options import RunOptions
from bench.planning.overrides import expand_settings, parse_assignments
from bench.storage.records import StudyPosition

QUICK_EPOCH_FRACTION = 0.1
DEFAULT_TRIAL_COUNT = 20
PAPER_LABEL_FRACTION = 0.2
INPUT_DESCRIPTIONS = {
    "series": "time series, and not matrices",
    "tr": "the TR of every scan",
    "covariates": "site, age, sex or head motion",
}

Plan = dict[Configuration, StudyPosition]


def plan_configurations(
    methods: Sequence[MethodSpec],
    cohorts: Sequence[Cohort],
    options: RunOptions,
    study: Study = MAIN_STUDY,
    available_inputs: Set[str] | None = None,
) -> Plan:
    """Return a configuration for each cohort, label fraction, method and set of settings.

    A method runs in a reduced form for each input that `available_inputs` lacks. By default those
    are the inputs of the cohort.
    """
    if study.label_fractions and options.labels is not None:
        raise BenchError(
            f"The {study.name} study sets the label fraction. Omit {format_option('labels')}."
        )
    variations = list(_iter_variations(methods, options, study))
    plan = {}
    for loaded_cohort in cohorts:
        cohort = attach_nuisance_columns(
            loaded_cohort, [*_get_adjusted_columns(options), _get_batch_column(options)]
        )
        check_batch_column(cohort, _get_batch_column(options))
        for label_fraction in study.label_fractions or [get_label_fraction(cohort, options)]:
            protocol = _make_protocol(label_fraction, options)
            for variation in variations:
                configuration = _make_configuration(
                    variation.method_spec,
                    variation.settings,
                    cohort,
                    protocol,
                    options,
                    available_inputs,
                )
                plan[configuration] = variation.position
    _check_search_spaces(list(plan), options)
    return plan


def get_required_inputs(method: Method) -> set[str]:
    """Return the inputs that `method` requires, as keys of `INPUT_DESCRIPTIONS`."""
    return method.needs | {"series"} if method.reads in ("signals", "series") else method.needs


def format_required_inputs(input_names: set[str]) -> str:
    """Describe `input_names` for a message."""
    return " and ".join(
        INPUT_DESCRIPTIONS.get(input_name, input_name) for input_name in sorted(input_names)
    )


@dataclass(frozen=True)
class _MethodVariation:
    method_spec: MethodSpec
    settings: dict[str, Any]
    position: StudyPosition


def _iter_variations(
    methods: Sequence[MethodSpec], options: RunOptions, study: Study
) -> Iterator[_MethodVariation]:
    assignments = parse_assignments(options.settings, methods)
    for method_spec in methods:
        for user_settings in expand_settings(method_spec, assignments):
            if conflicts := sorted(user_settings.keys() & set(study.varied_settings)):
                raise BenchError(
                    f"The {study.name} study varies {conflicts[0]}. Remove it from "
                    f"{format_option('settings')}."
                )
            for order, variation in enumerate(study.variations):
                has_settings = variation.settings.keys() <= method_spec.method.parameters.keys()
                if has_settings and (
                    method_spec.name in variation.methods or not variation.methods
                ):
                    implied = (
                        tuple(variation.settings) if variation.title else study.varied_settings
                    )
                    position = StudyPosition(order, variation.title, implied)
                    yield _MethodVariation(
                        method_spec, {**user_settings, **variation.settings}, position
                    )


def get_label_fraction(cohort: Cohort, options: RunOptions) -> float:
    """Return the requested label fraction, or the default for `cohort`."""
    if options.labels is not None:
        return float(options.labels)
    return PAPER_LABEL_FRACTION if cohort.built_in else 1.0


def _get_adjusted_columns(options: RunOptions) -> tuple[str, ...]:
    return tuple(
        sorted({normalize_column_name(name) for name in ensure_list(options.adjust or "")})
    )


def _get_batch_column(options: RunOptions) -> str:
    return normalize_column_name(options.harmonise or "")


def _make_protocol(label_fraction: float, options: RunOptions) -> Protocol:
    protocol_class = get_protocol_class(options.protocol)
    if options.folds and not protocol_class.accepts_fold_count:
        raise BenchError(
            f"The {protocol_class.name} protocol defines its own folds. "
            f"Omit {format_option('folds')}."
        )
    return protocol_class(
        label_fraction, options.folds or DEFAULT_FOLD_COUNT, options.shuffle_labels
    )


def _make_configuration(
    method_spec: MethodSpec,
    settings: Mapping[str, Any],
    cohort: Cohort,
    protocol: Protocol,
    options: RunOptions,
    available_inputs: Set[str] | None,
) -> Configuration:
    method = method_spec.method.copy(**settings)
    method.effort = QUICK_EPOCH_FRACTION if options.quick else 1.0
    method.transductive, method.target = protocol.transductive, cohort.target
    fixed_settings = {*settings, *method_spec.preset}
    available = cohort.scans.available_inputs if available_inputs is None else available_inputs
    for input_name in method.reduced.keys() - available:  # run a reduced form
        method.configure(method.reduced[input_name])
        fixed_settings |= method.reduced[input_name].keys()
    missing_inputs = get_required_inputs(method) - cohort.scans.available_inputs
    correction_error = add_correction_steps(
        method, _get_adjusted_columns(options), _get_batch_column(options)
    )
    search = _make_search(method, fixed_settings, options)
    defaults = {name: parameter.default for name, parameter in method.parameters.items()} | dict(
        method_spec.preset
    )
    excluded_from_search = settings.keys() & method.space.keys() if search else set()
    variant = Variant(
        quick=options.quick,
        shuffled=protocol.shuffled,
        folds=None if protocol.fold_count == DEFAULT_FOLD_COUNT else protocol.fold_count,
        search=search,
        adjust=_get_adjusted_columns(options),
        harmonise=_get_batch_column(options),
        settings={
            name: value
            for name, value in method.settings.items()
            if value != defaults[name] or name in excluded_from_search
        },
    )
    if search and options.vary:
        variant = replace(variant, vary=tuple(search.space))
    skip_reason = (
        f"needs {format_required_inputs(missing_inputs)}" if missing_inputs else correction_error
    )
    with wrap_errors(method_spec.name):  # an adapter calls the user's code
        predicts_target = cohort.target.type_name in method.targets
    if not predicts_target:
        skip_reason = f"cannot predict {cohort.target.description}"
    configuration = Configuration(
        cohort, protocol, method_spec, method, options.seed_count, variant, skip_reason
    )
    return replace(configuration, permutation_count=options.permutations or 0)


def _make_search(method: Method, fixed_settings: set[str], options: RunOptions) -> Search | None:
    if options.search == "none":
        return None
    names = list(method.space)
    if options.vary:
        requested = ensure_list(options.vary)
        names = [name for name in names if name in requested or "all" in requested]
    elif options.search == "grid" and method.grid:
        names = list(method.grid)
    space = {
        name: [method.parameters[name].parse(name, value) for value in method.space[name]]
        for name in names
        if name not in fixed_settings
    }
    trials = None if options.search == "grid" else options.trials or DEFAULT_TRIAL_COUNT
    return Search(options.search, space, trials) if space else None


def _check_search_spaces(configurations: Sequence[Configuration], options: RunOptions) -> None:
    if options.search == "none":
        return
    searched = {
        name
        for configuration in configurations
        if configuration.variant.search
        for name in configuration.variant.search.space
    }
    searchable = {name for configuration in configurations for name in configuration.method.space}
    for name in ensure_list(options.vary or ""):
        if name in searchable - searched:
            raise BenchError(f"{format_option('vary', name)} has no effect: that setting is fixed.")
        if name not in (*searched, "all"):
            raise make_unknown_name_error("setting to vary", name, sorted(searchable))
    if not searched:
        raise BenchError(
            f"{format_option('search')} has nothing to tune: no selected method has a free "
            "hyperparameter."
        )
