"""FENet as scikit-learn estimators."""

from collections.abc import Mapping
from numbers import Integral
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, TransformerMixin
from sklearn.utils import check_array, check_random_state, column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted

from bench.core.arrays import Array
from bench.core.errors import BenchError
from bench.core.threads import limit_library_threads
from bench.datasets.scans import Labelled, Scans
from bench.datasets.targets import DEFAULT_TARGET, ContinuousTarget, MulticlassTarget, Target
from bench.evaluation import fitting
from bench.execution.devices import find_devices
from bench.methods.models.self_supervised.fenet import FENet

UNLABELLED = -1


class BaseFENetEstimator(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Base class of the FENet classifier and regressor."""

    def __init__(
        self,
        *,
        epochs: int = FENet.epochs,
        rate: float = FENet.rate,
        gamma: float = FENet.gamma,
        beta: float = FENet.beta,
        bands: str = FENet.bands,
        readout: str = FENet.readout,
        settings: Mapping[str, Any] | None = None,
        device: str = "auto",
        random_state: int | np.random.RandomState | None = 0,
    ) -> None:
        self.epochs = epochs
        self.rate = rate
        self.gamma = gamma
        self.beta = beta
        self.bands = bands
        self.readout = readout
        self.settings = settings
        self.device = device
        self.random_state = random_state

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array, tags.input_tags.three_d_array = False, True
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags

    def fit(self, X: ArrayLike, y: ArrayLike, unlabelled: ArrayLike | None = None) -> Self:
        """Pre-train on all scans, and fit the probe on those with labels.

        Parameters
        ----------
        X : array-like of shape (scans, time points, ROIs)
        y : array-like of shape (scans,)
            Class labels; beside two or more classes, -1 marks an unlabelled scan. For the
            regressor, target values, with NaN for an unlabelled scan.
        unlabelled : array-like of shape (more scans, time points, ROIs), optional
            Additional scans to pre-train on.

        Returns
        -------
        self
        """
        signals = _validate_signals(X)
        if y is None:
            raise BenchError("FENet requires y to be passed, but the target y is None.")
        raw_labels = column_or_1d(y, warn=True)
        if len(raw_labels) != len(signals):
            raise BenchError(f"X has {len(signals)} scans, and y has {len(raw_labels)} labels.")
        target, labelled_indices, labels = self._encode_labels(raw_labels)
        self.shape_, self.n_features_in_ = signals.shape[1:], signals.shape[1]
        unlabelled_signals = [] if unlabelled is None else [self._make_scans(unlabelled).signals]
        all_scans = Scans.of(np.concatenate([signals, *unlabelled_signals]))
        parameters = {
            name: value for name, value in self.get_params().items() if name in FENet.parameters
        }
        untrained = FENet(**parameters | dict(self.settings or {}))
        untrained.target = target
        device, subject_indices = find_devices(self.device)[0], np.arange(len(labels))
        with limit_library_threads():
            pretrained = fitting.pretrain_method(untrained, all_scans, self._get_seed(), device)
            self.method_ = fitting.fit_method(
                pretrained, Labelled(all_scans[labelled_indices], labels, subject_indices)
            )
        self.threshold_ = fitting.compute_decision_threshold(self.method_, labels, subject_indices)
        return self

    def transform(self, X: ArrayLike) -> Array:
        """Compute one feature vector per scan.

        Parameters
        ----------
        X : array-like of shape (scans, time points, ROIs)

        Returns
        -------
        ndarray of shape (scans, features)
            With the tangent readout, a feature for each pair of ROIs.
        """
        check_is_fitted(self, "method_")
        with limit_library_threads():
            return self.method_.get_corrected_features(self._make_scans(X))

    def embed(self, X: ArrayLike) -> Array:
        """Compute the fused embedding of each ROI.

        Parameters
        ----------
        X : array-like of shape (scans, time points, ROIs)

        Returns
        -------
        ndarray of shape (scans, ROIs, time points)
        """
        check_is_fitted(self, "method_")
        return torch.cat(
            [batch.cpu() for batch in self.method_.iter_embeddings(self._make_scans(X))]
        ).numpy()

    def _encode_labels(self, y: Array) -> tuple[Target, Array, Array]:
        """Return the target, the indices of the labelled scans, and their encoded labels."""
        raise NotImplementedError

    def _get_seed(self) -> int:
        if isinstance(self.random_state, Integral):
            return int(self.random_state)
        return int(check_random_state(self.random_state).randint(2**31 - 1))

    def _make_scans(self, X: ArrayLike) -> Scans:
        signals = _validate_signals(X)
        if signals.shape[1:] != self.shape_:
            raise BenchError(
                f"Each scan in X must have the shape {self.shape_} (time points, ROIs), "
                f"not {signals.shape[1:]}."
            )
        return Scans.of(signals)


class FENetClassifier(ClassifierMixin, BaseFENetEstimator):  # type: ignore[misc]
    """FENet, for scikit-learn's pipelines and cross-validation.

    Parameters
    ----------
    epochs, rate, gamma, beta, bands, readout
        The settings of `fenet` that are changed most often. `bench methods fenet` describes them.
    settings : dict, optional
        Any other settings of `fenet`.
    device : str
        auto, cpu, cuda or cuda:N.
    random_state : int, RandomState or None
        The seed, or a generator to draw it from. None draws it from NumPy's global generator.

    Attributes
    ----------
    classes_ : ndarray of shape (classes,)
        The sorted class labels. With two, the second is the positive class.
    threshold_ : float or list of float
        With two classes, the decision threshold: 0.5, or the prevalence of the positive class if
        that is under 40% or over 60%. With more, the prevalence of each class; `predict` returns
        the class whose probability most exceeds it.
    """

    def predict_proba(self, X: ArrayLike) -> Array:
        """Predict the probability of each class.

        Parameters
        ----------
        X : array-like of shape (scans, time points, ROIs)

        Returns
        -------
        ndarray of shape (scans, classes)
        """
        check_is_fitted(self, "method_")
        probabilities = fitting.compute_predictions(self.method_, self._make_scans(X))
        return (
            probabilities
            if probabilities.ndim == 2
            else np.column_stack([1 - probabilities, probabilities])
        )

    def predict(self, X: ArrayLike) -> Array:
        """Predict the class of each scan.

        Parameters
        ----------
        X : array-like of shape (scans, time points, ROIs)

        Returns
        -------
        ndarray of shape (scans,)
        """
        check_is_fitted(self, "method_")
        probabilities = fitting.compute_predictions(self.method_, self._make_scans(X))
        return np.asarray(
            self.classes_[self.method_.target.predict_labels(probabilities, self.threshold_)]
        )

    def _encode_labels(self, y: Array) -> tuple[Target, Array, Array]:
        labelled_indices = (
            np.flatnonzero(y != UNLABELLED) if len(set(y.tolist())) > 2 else np.arange(len(y))
        )
        check_classification_targets(y[labelled_indices])
        self.classes_, labels = np.unique(y[labelled_indices], return_inverse=True)
        names = tuple(map(str, self.classes_))
        if len(names) < 2:
            raise BenchError("Classification needs at least 2 classes, and y has 1 class.")
        return (
            DEFAULT_TARGET if len(names) == 2 else MulticlassTarget("y", names),
            labelled_indices,
            labels,
        )


class FENetRegressor(RegressorMixin, BaseFENetEstimator):  # type: ignore[misc]
    """FENet for regression, as on age or a symptom scale.

    Parameters
    ----------
    epochs, rate, gamma, beta, bands, readout, settings, device, random_state
        As for `FENetClassifier`.
    """

    def predict(self, X: ArrayLike) -> Array:
        """Predict the target of each scan, in the unit of `y`.

        Parameters
        ----------
        X : array-like of shape (scans, time points, ROIs)

        Returns
        -------
        ndarray of shape (scans,)
        """
        check_is_fitted(self, "method_")
        return fitting.compute_predictions(self.method_, self._make_scans(X))

    def _encode_labels(self, y: Array) -> tuple[Target, Array, Array]:
        values = check_array(y, dtype=float, ensure_2d=False, ensure_all_finite="allow-nan")
        labelled_indices = np.flatnonzero(~np.isnan(values))
        if len(labelled_indices) < 2:
            raise BenchError(
                f"Regression needs at least 2 labelled scans, and y has "
                f"{len(labelled_indices)} sample(s)."
            )
        return ContinuousTarget("y"), labelled_indices, values[labelled_indices]


def _validate_signals(X: ArrayLike) -> Array:
    try:
        signals: Array = check_array(X, dtype=np.float32, allow_nd=True, input_name="X")
    except ValueError as error:
        raise BenchError(f"X must be finite scans of one shape. {error}") from error
    if signals.ndim != 3:
        raise BenchError(
            f"X must be scans × time points × ROIs, and has the shape {signals.shape}."
        )
    return signals
