"""The interface of all methods, and the declaration of their settings."""

import copy
import math
from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Literal, Self, SupportsFloat, cast

import numpy as np

from bench.core.arrays import Array, ArrayDict
from bench.core.errors import BenchError, make_unknown_name_error, validate_choice
from bench.datasets.scans import Labelled, Scans
from bench.datasets.targets import DEFAULT_TARGET, Target
from bench.methods.callbacks import notify_epoch_listener
from bench.methods.features.cache import InputType

SettingValue = bool | int | float | str
Family = Literal["supervised", "self-supervised", "reference"]
_BOOLEANS = {"true": True, "on": True, "yes": True, "1": True}
_BOOLEANS |= {"false": False, "off": False, "no": False, "0": False}


@dataclass(frozen=True)
class Setting:
    """The declaration of a setting, as `setting` creates it.

    These fields enter the hash of a user-defined class, so a new field would invalidate its fits.
    """

    default: SettingValue
    text: str = ""
    choices: tuple[str, ...] = ()
    low: float = -math.inf
    high: float = math.inf
    late: bool = False

    def parse(self, name: str, value: Any) -> SettingValue:
        """Convert `value` to the type of `default`, and validate it. `name` is used in errors."""
        text = str(value).strip()
        if isinstance(self.default, bool):
            return _BOOLEANS[validate_choice(f"value of {name}", text, _BOOLEANS)]
        if isinstance(self.default, str):
            return validate_choice(f"value of {name}", text, self.choices) if self.choices else text
        try:
            number = type(self.default)(text)
        except ValueError:
            expected = "an integer" if isinstance(self.default, int) else "a number"
            raise BenchError(f"{name} must be {expected}, not {text!r}.") from None
        if not (math.isfinite(number) and self.low <= number <= self.high):
            raise BenchError(f"{name} must be from {self.low:g} to {self.high:g}, not {text}.")
        return number


@dataclass(frozen=True, kw_only=True)
class AddedSetting(Setting):
    """A setting that was added to a method after fits and models had been stored."""

    formerly: SettingValue


def setting[V: (bool, int, float, str)](
    default: V,
    text: str = "",
    *,
    choices: Sequence[str] = (),
    low: float = -math.inf,
    high: float = math.inf,
    late: bool = False,
    formerly: V | None = None,
) -> V:
    """Declare a setting of a method, in the body of its class or of a mixin.

    Parameters
    ----------
    default : bool, int, float or str
        Its type is the setting's type: write ``1.0``, not ``1``, for a real number.
    text : str
        The description that ``bench methods`` shows.
    choices : sequence of str
        The allowed values of a string setting. By default, any string.
    low, high : float
        The inclusive bounds of a numeric setting.
    late : bool
        Whether `pretrain` is independent of the setting. Fits that differ only in late settings
        share one pre-training.
    formerly : bool, int, float or str, optional
        For a setting that is added to a method with stored fits: the value that reproduces the
        previous behaviour. That value is omitted from the key of stored results, and is used for
        a model that was stored without the setting.

    Returns
    -------
    bool, int, float or str
        A declaration. On the class and its instances, it is replaced by the setting's value.
    """
    arguments = (default, text, tuple(choices), low, high, late)
    if formerly is None:
        return cast(V, Setting(*arguments))
    return cast(V, AddedSetting(*arguments, formerly=formerly))


class FoldSteps:
    """The calls to a method within a fold. Subclasses in `confounds.steps` add a correction."""

    def pretrain(self, method: Method, scans: Scans) -> None:
        """Pre-train `method` on `scans`."""
        method.pretrain(scans)

    def fit(self, method: Method, train: Labelled, validation: Labelled | None) -> None:
        """Fit `method` on `train`."""
        method.fit(train, validation)

    def predict_proba(self, method: Method, scans: Scans) -> Array:
        """Return the predictions of `method` for `scans`."""
        return method.predict_proba(scans)

    def correct_features(self, method: Method, features: Array, scans: Scans) -> Array:
        """Return the input of a probe or an estimator. By default, `features` unchanged."""
        return features


class Method:
    """Base class of methods. The harness calls `pretrain`, then `fit`, then `predict_proba`.

    Parameters
    ----------
    **settings : bool, int, float or str
        Values for the settings that the class declares with `setting`.

    Attributes
    ----------
    name, title, citation : str
        The name in commands, the title in tables, and the citation in reports.
    family : {"supervised", "self-supervised", "reference"}
        Determines the fraction of labels under the ``paper`` protocol.
    departures : tuple of str
        The differences from the published method.
    version : int
        Increment it when results change, so that stored fits are not reused.
    transductive_version : int
        Like `version`, for a change that affects only transductive fits.
    space : dict of str to list
        The hyperparameter search space: the candidate values of each setting.
    grid : tuple of str
        The settings that a grid search varies. By default, all of `space`.
    reduced : dict of str to dict
        For each of `needs`, and for "series", the settings to use when that input is missing.
    fixed_threshold : float or None
        A fixed decision threshold on the probability of the positive class. With None, the harness
        derives the threshold from the prevalence.
    tells_cohorts_apart : bool
        Whether, with borrowed scans, the probabilities are calibrated to the primary cohort. If
        not, the harness shifts their class priors from all training scans to that cohort.
    applies_weights : bool
        Whether `fit` weights the scans by `train.weights`, so that each subject counts equally. If
        not, the harness shifts the class priors from those of scans to those of subjects.
    targets : set of str
        The supported target types: "two classes" (binary, the default), "classes" (multiclass) and
        "numbers" (regression). The method is skipped for other types.
    seed : int
        The random seed. The harness sets it and the attributes below.
    device : str
        ``"cpu"``, or a CUDA device such as ``"cuda:0"``.
    effort : float
        The fraction of the training epochs to run: 0.1 in a quick run.
    transductive : bool
        Whether `pretrain` receives the test scans too.
    target : Target
        The prediction target. Its `outputs` is the number of output units of a network.
    """

    name: ClassVar[str] = ""
    title: ClassVar[str] = ""
    family: ClassVar[Family] = "supervised"
    citation: ClassVar[str] = ""
    departures: ClassVar[tuple[str, ...]] = ()
    version: ClassVar[int] = 1
    transductive_version: ClassVar[int] = 0
    parameters: ClassVar[dict[str, Setting]] = {}  # all declarations, by setting name
    space: ClassVar[dict[str, list[Any]]] = {}
    grid: ClassVar[tuple[str, ...]] = ()
    reduced: ClassVar[dict[str, dict[str, SettingValue]]] = {}
    fixed_threshold: ClassVar[float | None] = None
    tells_cohorts_apart: ClassVar[bool] = False
    is_neural: ClassVar[bool] = False  # identifies `BaseNeuralMethod` without importing torch
    applies_weights: bool = False
    targets: Set[str] = frozenset({DEFAULT_TARGET.type_name})

    seed: int = 0
    device: str = "cpu"
    effort: float = 1.0
    transductive: bool = False
    target: Target = DEFAULT_TARGET
    fold_steps: FoldSteps = FoldSteps()

    def __init_subclass__(cls, **options: Any) -> None:
        """Collect the settings. In a subclass, a plain value is a new default; None removes one."""
        super().__init_subclass__(**options)
        cls.parameters = _get_declared_settings(cls)
        for base in cls.__bases__:
            for name in _collect_settings(base):
                if name not in cls.parameters and getattr(cls, name) is not None:
                    cls.parameters[name] = _inherit_setting(cls, name)
        for name, parameter in cls.parameters.items():
            if isinstance(getattr(cls, name), Setting):
                setattr(cls, name, parameter.default)

    def __init__(self, **settings: Any) -> None:
        self.configure(settings)

    def configure(self, settings: Mapping[str, Any]) -> Self:
        """Validate and assign `settings`, and return this method."""
        for name, value in settings.items():
            if name not in self.parameters:
                raise make_unknown_name_error(
                    f"setting of {self.name or type(self).__name__}", name, self.parameters
                )
            setattr(self, name, self.parameters[name].parse(name, value))
        return self

    def restore_settings(self, stored: Mapping[str, Any]) -> Self:
        """Assign the `stored` settings of a model. Settings added later get their legacy values."""
        return self.configure({**self._get_legacy_values(), **stored})

    def copy(self, **settings: Any) -> Self:
        """Return a deep copy, including the fitted state, with `settings` changed."""
        return copy.deepcopy(self).configure(settings)

    @property
    def settings(self) -> dict[str, SettingValue]:
        """The value of each setting."""
        return {name: getattr(self, name) for name in self.parameters}

    @property
    def keyed_settings(self) -> dict[str, SettingValue]:
        """The settings in a configuration's key: all except added ones at their legacy value."""
        legacy_values = self._get_legacy_values()
        return {
            name: value
            for name, value in self.settings.items()
            if name not in legacy_values or value != legacy_values[name]
        }

    def _get_legacy_values(self) -> dict[str, SettingValue]:
        return {
            name: parameter.formerly
            for name, parameter in self.parameters.items()
            if isinstance(parameter, AddedSetting)
        }

    @property
    def needs(self) -> set[str]:
        """The metadata that the method requires: a subset of "tr" and "covariates"."""
        return set()

    @property
    def reads(self) -> InputType:
        """The type of input that the method reads from a scan.

        "signals" is the time series at the cohort's common length, and "series" at its full length.
        "connectivity" is the correlations of the full scan, for which a matrix suffices. "nothing"
        means no imaging data, at most covariates.
        """
        return "signals"

    @property
    def depends_on_tr(self) -> bool:
        """Whether the method reads individual time points, so a model is valid only near its TR."""
        return False

    @property
    def has_pretraining(self) -> bool:
        """Whether the method or its fold steps are fitted on unlabelled scans."""
        has_steps = self.fold_steps is not Method.fold_steps
        return has_steps or type(self).pretrain is not Method.pretrain

    @property
    def built_in(self) -> bool:
        """Whether the class is built in: it uses no global generator, so can share a process."""
        return type(self).__module__.startswith("bench.methods.")

    @property
    def may_use_gpu(self) -> bool:
        """Whether the method may read `device`. If not, it can run without importing torch."""
        return self.is_neural or not self.built_in

    @property
    def has_epochs(self) -> bool:
        """Whether the method may read `effort` and call `report_epoch`."""
        return not self.built_in

    @property
    def training_precision(self) -> str | None:
        """The floating-point type that a network trains in; None for other methods."""
        return None

    def estimate_memory(self, scan_count: int, roi_count: int, timepoint_count: int) -> int:
        """Return a lower bound on a fit's peak memory. With less memory, the fit is refused.

        Parameters
        ----------
        scan_count : int
            The number of scans in `pretrain` if it is implemented, or otherwise in `fit`.
        roi_count, timepoint_count : int
            The number of ROIs and of time points in each scan.

        Returns
        -------
        int
            Bytes, excluding the signals. 0 if unknown.
        """
        return 0

    @cached_property
    def state(self) -> dict[str, Any]:
        """The fitted parameters, as CPU tensors or NumPy arrays. A stored model contains these."""
        return {}

    @cached_property
    def curves(self) -> dict[str, list[float]]:
        """The loss of each epoch, by stage."""
        return {}

    def set_state_group(self, group: str, arrays: Mapping[str, Array]) -> None:
        """Store `arrays` in `state`, with `group` as the prefix of their keys."""
        self.state.update({f"{group}.{name}": np.asarray(x) for name, x in arrays.items()})

    def get_state_group(self, group: str) -> ArrayDict:
        """Return the arrays that `set_state_group` stored for `group`, or an empty dictionary."""
        return {name: np.asarray(value) for name, value in self._select_state(group).items()}

    def _select_state(self, group: str) -> dict[str, Any]:
        prefix = f"{group}."
        return {
            name.removeprefix(prefix): value
            for name, value in self.state.items()
            if name.startswith(prefix)
        }

    def report_epoch(
        self, stage: str, epoch: int, epoch_count: int, losses: Mapping[str, SupportsFloat]
    ) -> None:
        """Call the `on_epoch` callback, if any, from a custom training loop.

        Parameters
        ----------
        stage : str
            "pretrain" or "fit".
        epoch, epoch_count : int
            The number of the finished epoch, from 1, and the number of epochs in this stage.
        losses : mapping of str to float
            The losses by name, such as "training" and "validation".
        """
        notify_epoch_listener(stage, epoch, epoch_count, losses, self.device)

    def pretrain(self, scans: Scans) -> None:
        """Fit on unlabelled scans. Optional; each `fit` starts from a copy of the result.

        Parameters
        ----------
        scans : Scans
            Their `signals` are scans × time points × ROIs, not standardised. Their `source` is 0
            for the primary cohort, and 1, 2, ... for each borrowed cohort.
        """

    def cache_features(self, scans: Scans) -> None:
        """Precompute features for repeated fits on `scans`, as in a permutation test. Optional.

        It is called after `pretrain`, and must not change any result.
        """

    def fit(self, train: Labelled, validation: Labelled | None = None) -> None:
        """Fit on the labelled training scans.

        Parameters
        ----------
        train : Labelled
            Scans, their `labels` (1 for a patient), `groups` (equal in a family) and `weights`.
            For other targets, labels are class indices or floats. Borrowed scans come last.
        validation : Labelled, optional
            A validation set, for selecting an epoch or a penalty. None under most protocols.
        """
        raise NotImplementedError

    def predict_proba(self, scans: Scans) -> Array:
        """Predict each scan's probability of the positive class, or the output for `target`.

        Parameters
        ----------
        scans : Scans
            Scans with the same ROIs and length as the training scans.

        Returns
        -------
        ndarray of shape (scans,), or (scans, classes) for more than two classes
            Probabilities, or values in the labels' unit. Each scan must be predicted independently.
        """
        raise NotImplementedError


def _get_declared_settings(cls: type) -> dict[str, Setting]:
    """Return the settings that are declared in the body of `cls`."""
    return {name: value for name, value in vars(cls).items() if isinstance(value, Setting)}


def _collect_settings(base: type) -> dict[str, Setting]:
    """Collect all settings of `base`, which is a method class or a plain mixin."""
    if issubclass(base, Method):
        return base.parameters
    settings: dict[str, Setting] = {}
    for ancestor in reversed(base.__mro__):
        settings |= _get_declared_settings(ancestor)
    return settings


def _inherit_setting(cls: type, name: str) -> Setting:
    """Return the first declaration of `name` in the MRO of `cls`, with the default of `cls`."""
    declaration = next(
        _collect_settings(ancestor)[name]
        for ancestor in cls.__mro__[1:]
        if name in vars(ancestor) and name in _collect_settings(ancestor)
    )
    default = getattr(cls, name)
    return declaration if isinstance(default, Setting) else replace(declaration, default=default)
