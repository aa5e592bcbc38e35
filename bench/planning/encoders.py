"""The `start_from` option: a stored encoder in place of each fold's pre-training."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from bench.core.errors import BenchError, format_truncated_list
from bench.core.options import format_option
from bench.datasets.cohort import Cohort
from bench.datasets.paths import expand_user_path
from bench.evaluation.configuration import Configuration
from bench.methods.registry import MethodSpec
from bench.planning.coding import check_model_coding
from bench.planning.compatibility import mask_training_subjects, prepare_model_input
from bench.planning.plan import Plan
from bench.storage.models import Model, read_model


@dataclass(frozen=True)
class StoredEncoder:
    """A pre-trained encoder, loaded from a model directory."""

    name: str
    model: Model
    method_spec: MethodSpec  # the method, with the pre-trained weights

    @classmethod
    def load(cls, directory: str | Path, methods: Sequence[MethodSpec]) -> Self:
        """Load the encoder in `directory`, which must belong to the only one of `methods`."""
        if len(methods) != 1:
            raise BenchError(
                "A stored encoder belongs to one method. Pass only that in "
                f"{format_option('methods')}."
            )
        (method_spec,), path = methods, expand_user_path(directory)
        model = read_model(path, method_spec)
        if not model.method.has_pretraining:
            raise BenchError(
                f"{method_spec.name} has no pre-training for "
                f"{format_option('start_from')} to replace."
            )
        if model.adjust or model.harmonise:
            raise BenchError(
                f"{directory} was fitted with confounds removed, so it cannot initialize a run."
            )
        code_hash = (
            f"{method_spec.code_hash} from {model.weights_filename}"  # part of the storage key
        )
        return cls(
            path.resolve().name,
            model,
            replace(method_spec, method=model.method, code_hash=code_hash),
        )

    @property
    def notes(self) -> tuple[str, ...]:
        """Caveats for the results table."""
        if self.model.has_subject_sketch:
            return ()
        return (
            f"{self.name} keeps no record of its training subjects, so their overlap with the "
            "test subjects could not be checked.",
        )

    def prepare_cohort(self, cohort: Cohort, test_cohort: Cohort) -> Cohort:
        """Return `cohort` as input for the encoder. Reject overlap with `test_cohort`."""
        if self.model.has_classifier and self.model.method.target != cohort.target:
            raise BenchError(
                f"{self.name} predicts another target. Store it with "
                f"{format_option('pretrain_only')}."
            )
        adapted = prepare_model_input(self.model, cohort)
        check_model_coding(self.model, cohort)
        overlap = test_cohort.subjects[
            mask_training_subjects(self.model, adapted[: len(test_cohort)])
        ]
        if len(overlap):
            raise BenchError(
                f"{self.name} was trained on {len(overlap)} scans of subjects in "
                f"{test_cohort.name} ({format_truncated_list(overlap.tolist(), 3)}), who cannot "
                f"be tested with it. Pass its cohort to {format_option('pretrain_on')} instead, "
                "which excludes them."
            )
        return adapted

    def apply_to_plan(self, plan: Plan) -> Plan:
        """Return `plan` with pre-training replaced by this encoder."""
        return {
            self._apply_to_configuration(configuration): position
            for configuration, position in plan.items()
        }

    def _apply_to_configuration(self, configuration: Configuration) -> Configuration:
        if configuration.variant.confounds:
            raise BenchError(
                f"{format_option('adjust')} and {format_option('harmonise')} are fitted during "
                f"pre-training. Omit {format_option('start_from')}."
            )
        stored_settings, search = self.model.method.settings, configuration.variant.search
        changed = [
            name
            for name, value in configuration.method.settings.items()
            if value != stored_settings[name]
        ]
        for name in [*changed, *(search.space if search else ())]:
            if not configuration.method.parameters[name].late:
                raise BenchError(
                    f"{self.name} was pre-trained with {name}={stored_settings[name]}, which a "
                    "run that starts from it can neither set nor search."
                )
        return replace(
            configuration,
            protocol=replace(configuration.protocol, pretrains=False),
            variant=replace(configuration.variant, start_from=self.name),
        )
