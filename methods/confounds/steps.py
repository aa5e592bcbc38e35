"""Fold steps that apply a confound correction to a method's features or to its input matrices."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import cast, override

import numpy as np

from bench.core.arrays import Array
from bench.datasets.preparation.nuisance import find_uncovered_rois, normalize_column_name
from bench.datasets.scans import Labelled, Scans
from bench.methods.base import FoldSteps, Method
from bench.methods.confounds.correction import ConfoundCorrection
from bench.methods.features.matrices import vectorize_upper_triangle
from bench.methods.probe.base import BaseEstimatorMethod, BaseProbeMethod

MAX_CORRELATION = 1 - 1e-6  # Fisher's z of 1 is infinite


@dataclass
class BaseCorrectionSteps(FoldSteps):
    """Base class that selects the scans on which `correction` is fitted, never test scans."""

    correction: ConfoundCorrection
    fitted_scan_ids: frozenset[str] = frozenset()

    def extract_features(self, method: Method, scans: Scans) -> Array:
        """Return the uncorrected features, scans × features."""
        raise NotImplementedError

    def has_edge_features(self, method: Method) -> bool:
        """Return whether the first features are the ROI pairs."""
        return True

    def fit_on_fold(self, method: Method, pretraining_scans: Scans) -> None:
        """Fit on `pretraining_scans`, unless they include test scans."""
        if not method.transductive:
            self._fit_correction(method, pretraining_scans)

    def fit_on_labelled(self, method: Method, labelled_scans: Scans) -> None:
        """Fit on `labelled_scans` if pre-training was transductive or used another cohort."""
        if not self.fitted_scan_ids.issuperset(labelled_scans.ids.tolist()):
            self._fit_correction(method, labelled_scans)

    def _fit_correction(self, method: Method, scans: Scans) -> None:
        features = self.extract_features(method, scans)
        self.correction.fit(method, features, scans, self._find_uncovered_rois(method, scans))
        self.fitted_scan_ids = frozenset(scans.ids.tolist())

    def _apply_correction(self, method: Method, features: Array, scans: Scans) -> Array:
        uncovered = self._find_uncovered_rois(method, scans)
        return self.correction.transform(method, features, scans, uncovered)

    def _find_uncovered_rois(self, method: Method, scans: Scans) -> Array | None:
        if not self.has_edge_features(method):
            return None
        return find_uncovered_rois(scans)


class FeatureCorrectionSteps(BaseCorrectionSteps):
    """Correction of the features that enter a probe or a scikit-learn estimator."""

    @override
    def extract_features(self, method: Method, scans: Scans) -> Array:
        if isinstance(method, BaseEstimatorMethod):
            return method.extractor.get_corrected_features(scans)  # the extractor has no steps
        return cast(BaseProbeMethod, method).get_uncorrected_features(scans)

    @override
    def has_edge_features(self, method: Method) -> bool:
        return (
            isinstance(method, BaseEstimatorMethod)
            or cast(BaseProbeMethod, method).has_edge_features
        )

    @override
    def pretrain(self, method: Method, scans: Scans) -> None:
        method.pretrain(scans)
        if not method.transductive:
            method.cache_features(scans)  # `fit` reads those of the labelled scans again
        self.fit_on_fold(method, scans)

    @override
    def fit(self, method: Method, train: Labelled, validation: Labelled | None) -> None:
        self.fit_on_labelled(method, train.scans)
        method.fit(train, validation)

    @override
    def correct_features(self, method: Method, features: Array, scans: Scans) -> Array:
        return self._apply_correction(method, features, scans)


class ConnectivityCorrectionSteps(BaseCorrectionSteps):
    """Correction of the connectivity matrices, which the method receives instead of the scans.

    The correction is applied to Fisher's z, so that the corrected values remain in [−1, 1].
    """

    @override
    def extract_features(self, method: Method, scans: Scans) -> Array:
        edges = vectorize_upper_triangle(scans.connectivity())
        return np.asarray(np.arctanh(edges.clip(-MAX_CORRELATION, MAX_CORRELATION)))

    @override
    def pretrain(self, method: Method, scans: Scans) -> None:
        self.fit_on_fold(method, scans)
        if type(method).pretrain is not Method.pretrain:
            method.pretrain(self.correct_scans(method, scans) if self.fitted_scan_ids else scans)

    @override
    def fit(self, method: Method, train: Labelled, validation: Labelled | None) -> None:
        self.fit_on_labelled(method, train.scans)
        if validation:
            validation = replace(validation, scans=self.correct_scans(method, validation.scans))
        method.fit(replace(train, scans=self.correct_scans(method, train.scans)), validation)

    @override
    def predict_proba(self, method: Method, scans: Scans) -> Array:
        return method.predict_proba(self.correct_scans(method, scans))

    def correct_scans(self, method: Method, scans: Scans) -> Scans:
        """Return `scans` with corrected connectivity matrices as their data."""
        features = self.extract_features(method, scans)
        edges = np.tanh(self._apply_correction(method, features, scans))
        matrices = np.ones((len(scans), scans.rois, scans.rois), np.float32)
        rows, columns = np.triu_indices(scans.rois, 1)
        matrices[:, rows, columns] = matrices[:, columns, rows] = edges
        return scans.with_matrices(matrices)


def add_correction_steps(method: Method, adjust: Sequence[str], harmonise: str) -> str:
    """Set the `fold_steps` of `method` to the requested confound correction.

    Parameters
    ----------
    method : Method
        An untrained method whose settings are final. It is modified in place.
    adjust : sequence of str
        The columns to regress out.
    harmonise : str
        The batch column of ComBat, or "".

    Returns
    -------
    str
        "" on success. Otherwise the reason to skip the method, which completes "It ...".
    """
    column_names = tuple(sorted({normalize_column_name(name) for name in adjust}))
    correction = ConfoundCorrection(column_names, normalize_column_name(harmonise))
    if not (correction.adjust or correction.harmonise):
        return ""
    if method.reads == "nothing":
        return "reads no imaging, and so has nothing to adjust or harmonise"
    if _supports_feature_correction(method):
        method.fold_steps = FeatureCorrectionSteps(correction)
        if isinstance(method, BaseProbeMethod):
            _clear_late_flags(method)
    elif method.reads == "connectivity":
        method.fold_steps = ConnectivityCorrectionSteps(correction)
    else:
        return "reads time series and has no probe, so it cannot be adjusted or harmonised"
    return ""


def has_imputed_edges(method: Method, scans: Scans) -> bool:
    """Return whether the steps of `method` impute the edges of an uncovered ROI in `scans`."""
    steps = method.fold_steps
    if not (isinstance(steps, BaseCorrectionSteps) and steps.has_edge_features(method)):
        return False
    return bool(find_uncovered_rois(scans.truncate(scans.points)).any())


def _supports_feature_correction(method: Method) -> bool:
    """Return whether `method` uses the built-in `fit` and `predict_proba` on shared features.

    An override of either could bypass the correction.
    """
    if not isinstance(method, BaseProbeMethod | BaseEstimatorMethod):
        return False
    functions = (type(method).fit, type(method).predict_proba)
    return all(function.__module__.startswith("bench.methods.") for function in functions)


def _clear_late_flags(method: Method) -> None:
    """Make all settings affect pre-training, where the correction is fitted on the features."""
    parameters = {name: replace(setting, late=False) for name, setting in method.parameters.items()}
    vars(method)["parameters"] = parameters  # on the instance, so that the class is unchanged
