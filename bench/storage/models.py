"""Trained models and their storage format: `model.json` and a safetensors file, no pickles."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from bench.core.arrays import Array
from bench.core.errors import BenchError
from bench.core.files import write_atomic
from bench.core.hashing import compute_hash
from bench.core.options import format_option
from bench.core.warnings import emit_warning
from bench.datasets.cohort import Atlas
from bench.datasets.identity.overlap import TrainingSketch
from bench.datasets.scans import Scans
from bench.datasets.targets import Threshold
from bench.evaluation import fitting
from bench.methods.base import Method
from bench.methods.confounds.steps import add_correction_steps
from bench.methods.registry import BUILT_IN, MethodSpec, resolve_method
from bench.storage import documents
from bench.storage.model_records import Calibration, ModelCard, ModelDescription, TrainingRanges
from bench.storage.records import StoredTarget

MODEL_FILENAME = "model.json"
# Key prefixes of the auxiliary arrays in the weights file.
EXPLANATION_PREFIX, SKETCH_PREFIX = "explanation.", "sketch."
SOURCE_PREFIX, OUTLIER_PREFIX = "source_sketch.", "outlier_reference."
ROUND_TRIP_TOLERANCE = 1e-5  # maximum change of a prediction after saving and loading
EMPTY_STATE_ERROR = "its `state` is empty, and only `state` is stored"


@dataclass(frozen=True, repr=False)
class Model:
    """A method trained on a whole cohort by `fit`.

    Attributes
    ----------
    name : str
        Name of the method.
    rois, points : int
        Number of ROIs and of time points in the model's input scans.
    threshold : float or list of float
        Decision threshold: a higher probability predicts a patient. A multiclass model has one
        threshold per class.
    provenance : dict
        Name and size of the training cohort, hardware, and package versions.
    card : ModelCard or None
        The `cohort`, the `atlas`, the cross-validated `scores` and the `limits`; `print` shows
        them. None for an encoder, and for a model of an earlier release.
    """

    name: str
    method: Method
    rois: int
    points: int
    atlas: Atlas
    threshold: Threshold
    training_ranges: TrainingRanges
    provenance: dict[str, Any]
    card: ModelCard | None = None
    calibration: Calibration | None = None  # of the prediction sets or intervals
    outlier_reference: dict[str, Array] = field(default_factory=dict)  # detects atypical scans
    explanation: dict[str, Array] = field(default_factory=dict)  # group-level summaries
    sketch: dict[str, Array] = field(default_factory=dict)  # identifies the training subjects
    source_sketches: tuple[TrainingSketch, ...] = ()  # of borrowed cohorts and models
    truncates_scans: bool = True  # to `points`, even if the method accepts any length
    has_classifier: bool = True  # False for an encoder that was only pre-trained
    per_session: bool = False  # whether the target varied between a subject's sessions
    adjust: tuple[str, ...] = ()
    harmonise: str = ""
    weights_filename: str = ""  # set when the model is loaded from a directory
    serialization_error: str = ""  # reason why the model cannot be saved faithfully

    @property
    def has_subject_sketch(self) -> bool:
        """Whether `sketch` can identify the training subjects."""
        return "people" in self.sketch

    def __repr__(self) -> str:
        input_text = f"{self.points} time points" if self.points else "matrices"
        if not self.has_classifier:
            output_text = "no classifier"
        elif self.method.target.column:
            output_text = f"predicts {self.method.target.column}"
        else:
            output_text = f"threshold {self.threshold:.2g}"
        return (
            f"Model({self.name}, trained on {self.provenance['dataset']}: {self.rois} ROIs, "
            f"{input_text}, {output_text})"
        )

    def save(self, folder: Path | str) -> None:
        """Save the model, for `load_model`.

        Parameters
        ----------
        folder : str or Path
            Output directory, created if necessary. An existing model in it is replaced atomically.
        """
        if self.serialization_error:
            raise BenchError(f"{self.name} cannot be saved: {self.serialization_error}.")
        directory, state = Path(folder), self.method.state
        explanation = {EXPLANATION_PREFIX + name: value for name, value in self.explanation.items()}
        sketch = {SKETCH_PREFIX + name: array for name, array in self.sketch.items()}
        for index, source in enumerate(self.source_sketches):
            sketch |= {
                f"{SOURCE_PREFIX}{index}.{name}": array for name, array in source.arrays.items()
            }
        outliers = {OUTLIER_PREFIX + name: array for name, array in self.outlier_reference.items()}
        content = _serialize_state(state | explanation | sketch | outliers)
        description = ModelDescription(
            method=self.name,
            method_version=self.method.version,
            built_in=self.method.built_in,
            settings=self.method.settings,
            seed=self.method.seed,
            rois=self.rois,
            points=self.points,
            atlas=asdict(self.atlas),
            source_atlases=[
                (asdict(source.atlas), source.roi_count) for source in self.source_sketches
            ],
            target=StoredTarget.from_target(self.method.target),
            threshold=self.threshold,
            seen=self.training_ranges,
            weights=_make_weights_filename(content),
            arrays=_list_array_names(state | sketch | outliers),
            cuts_scans=self.truncates_scans,
            has_classifier=self.has_classifier,
            per_session=self.per_session,
            adjust=self.adjust,
            harmonise=self.harmonise,
            provenance=self.provenance,
            card=self.card,
            calibration=self.calibration,
        )
        previous_weights = _find_weights_path(directory)
        write_atomic(directory / description.weights, content)
        documents.save_record(directory / MODEL_FILENAME, description)
        if previous_weights and previous_weights.name != description.weights:
            previous_weights.unlink(missing_ok=True)


def read_model(directory: Path, method: Any = None) -> Model:
    """Load the model in `directory`.

    A model stores no code, so a user-defined method must be passed as `method`: a
    "FILE.py:Class" string, a class, an instance or a `MethodSpec`.
    """
    if not (directory / MODEL_FILENAME).is_file():
        raise BenchError(
            f"{directory} is not a model: it has no {MODEL_FILENAME}. Create one with `bench fit`."
        )
    description = documents.load_record(directory / MODEL_FILENAME, ModelDescription)
    weights_path = directory / Path(description.weights).name
    content = weights_path.read_bytes() if weights_path.is_file() else b""
    if weights_path.name != _make_weights_filename(content):
        raise BenchError(f"{weights_path} is missing or corrupt.")
    restored, explanation, sketch = _build_untrained_method(description, method), {}, {}
    outlier_reference = {}
    source_arrays: list[dict[str, Array]] = [{} for _ in description.source_atlases]
    for name, value in _deserialize_state(content, description.arrays, restored).items():
        if name.startswith(EXPLANATION_PREFIX):
            explanation[name.removeprefix(EXPLANATION_PREFIX)] = np.asarray(value)
        elif name.startswith(SKETCH_PREFIX):
            sketch[name.removeprefix(SKETCH_PREFIX)] = value
        elif name.startswith(OUTLIER_PREFIX):
            outlier_reference[name.removeprefix(OUTLIER_PREFIX)] = value
        elif name.startswith(SOURCE_PREFIX):
            _, index, array_name = name.split(".")
            source_arrays[int(index)][array_name] = value
        else:
            restored.state[name] = value
    return Model(
        name=description.method,
        method=restored,
        rois=description.rois,
        points=description.points,
        atlas=Atlas.from_json(description.atlas),
        threshold=description.threshold,
        training_ranges=description.seen,
        provenance=description.provenance,
        card=description.card,
        calibration=description.calibration,
        outlier_reference=outlier_reference,
        explanation=explanation,
        sketch=sketch,
        source_sketches=tuple(
            TrainingSketch(arrays, Atlas.from_json(atlas), roi_count)
            for arrays, (atlas, roi_count) in zip(
                source_arrays, description.source_atlases, strict=True
            )
        ),
        truncates_scans=description.cuts_scans,
        has_classifier=description.has_classifier,
        per_session=description.per_session,
        adjust=description.adjust,
        harmonise=description.harmonise,
        weights_filename=description.weights,
    )


def check_method_name(expected_name: str, actual_name: str) -> None:
    """Raise `BenchError` unless the method that was passed is the one that trained the model."""
    # One method's code would give meaningless predictions with another method's weights.
    if actual_name != expected_name:
        raise BenchError(
            f"This is a model of {expected_name}, but {format_option('method')} is {actual_name}."
        )


def find_serialization_error(untrained: Method, trained: Method, scans: Scans) -> str:
    """Check that a trained method survives an in-memory serialization round trip.

    Parameters
    ----------
    untrained : Method
        Instance with the same settings as `trained`. A copy receives the restored `state`.
    trained : Method
        Instance to serialize.
    scans : Scans
        Scans on which the predictions are compared.

    Returns
    -------
    str
        Description of the failure, or "" if the predictions match.
    """
    if not trained.state:
        return EMPTY_STATE_ERROR
    hint = "store all learned parameters in `state`"
    restored = untrained.copy()
    restored.seed = trained.seed
    try:
        content = _serialize_state(trained.state)
        array_names = _list_array_names(trained.state)
        restored.state.update(_deserialize_state(content, array_names, restored))
    except BenchError as error:
        return str(error)
    expected = fitting.compute_predictions(trained, scans)
    try:
        actual = fitting.compute_predictions(restored, scans)
    except fitting.METHOD_ERRORS as error:
        return f"once reloaded, it fails with {fitting.describe_error(error)}; {hint}"
    if np.abs(actual - expected).max() > ROUND_TRIP_TOLERANCE:
        return f"once reloaded, it gives different predictions; {hint}"
    return ""


def _build_untrained_method(description: ModelDescription, source: Any) -> Method:
    """Instantiate the method in `description`. `source` is the `method` of `read_model`."""
    if source is None and not (description.built_in and description.method in BUILT_IN):
        raise BenchError(
            f"This is a model of {description.method}, which is not built in. Pass its code with "
            f"{format_option('method', 'FILE.py:Class')}."
        )
    method_spec = (
        source if isinstance(source, MethodSpec) else resolve_method(source or description.method)
    )
    check_method_name(description.method, method_spec.name)
    method = method_spec.method.copy()
    if description.method_version > method.version:
        raise BenchError(
            f"The model is from a later version of {method_spec.name}. Upgrade to use it."
        )
    if description.method_version < method.version and not method.built_in:
        emit_warning(
            f"The model was trained by version {description.method_version} of "
            f"{method_spec.name}, but its code is now at version {method.version}."
        )
    method.restore_settings(description.settings)
    method.target = description.target.to_target()
    add_correction_steps(method, description.adjust, description.harmonise)
    method.seed = description.seed
    return method


def _serialize_state(state: Mapping[str, Any]) -> bytes:
    values: dict[str, Any] = {
        name: np.array(value, order="C") if _is_numeric_array(value) else value
        for name, value in state.items()
    }
    if all(map(_is_numeric_array, values.values())):
        return safetensors.numpy.save(values)
    import torch
    from safetensors.torch import save

    for name, value in values.items():
        if not (_is_numeric_array(value) or isinstance(value, torch.Tensor)):
            raise BenchError(
                f"state[{name!r}] is a {type(value).__name__}, but only tensors and numeric NumPy "
                "arrays can be stored"
            )
        values[name] = torch.as_tensor(value).detach().cpu().contiguous().clone()
    return save(values)


def _deserialize_state(content: bytes, array_names: list[str], method: Method) -> dict[str, Any]:
    """Restore `array_names` as arrays, and the rest as tensors if `method` may use them."""
    if not method.may_use_gpu:
        return safetensors.numpy.load(content)
    from safetensors.torch import load

    return {
        name: value.numpy() if name in array_names else value
        for name, value in load(content).items()
    }


def _is_numeric_array(value: Any) -> bool:
    return isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "biuf"


def _list_array_names(state: Mapping[str, Any]) -> list[str]:
    return [name for name, value in state.items() if _is_numeric_array(value)]


def _make_weights_filename(content: bytes) -> str:
    """Return a content-addressed name, which is a checksum and never overwrites other weights."""
    return f"weights-{compute_hash(content)}.safetensors"


def _find_weights_path(directory: Path) -> Path | None:
    """Return the weights file of the model in `directory`, or None if it has no valid model."""
    try:
        description = documents.load_record(directory / MODEL_FILENAME, ModelDescription)
    except documents.CorruptRecordError:
        return None
    return directory / Path(description.weights).name
