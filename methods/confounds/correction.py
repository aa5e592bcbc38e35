"""ComBat followed by confound regression, on any features and without labels."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from bench.core.arrays import Array, make_block_slices
from bench.core.threads import map_threaded
from bench.datasets.scans import Scans
from bench.methods.base import Method
from bench.methods.confounds.combat import apply_combat, fit_combat
from bench.methods.confounds.design import (
    build_batch_matrix,
    build_design_matrix,
    find_batch_codes,
    fit_design,
)
from bench.methods.confounds.regression import fit_slopes, impute_features, mask_missing_edges

# Groups in `Method.state`.
DESIGN_GROUP = "nuisance.design"
COMBAT_GROUP = "nuisance.combat"
REGRESSION_GROUP = "nuisance.regression"
IMPUTATION_GROUP = "nuisance.imputation"


@dataclass(frozen=True)
class ConfoundCorrection:
    """A confound correction, whose fitted parameters are stored in a method's `state`."""

    adjust: tuple[str, ...]  # the columns to regress out
    harmonise: str  # the batch column of ComBat, or ""

    def fit(
        self, method: Method, features: Array, scans: Scans, uncovered: Array | None = None
    ) -> None:
        """Fit the correction on the training scans.

        ComBat is fitted on the batches of all cohorts. Slopes are fitted on the primary cohort
        only, because another cohort's slopes would leave residual confounding.

        Parameters
        ----------
        method : Method
            Receives the fitted parameters in its `state`.
        features : ndarray of shape (scans, features)
        scans : Scans
            Provides the covariates.
        uncovered : ndarray of shape (scans, ROIs), optional
            Mask of the ROIs whose edges are missing, if the first features are edges.
        """
        primary = np.flatnonzero(scans.source == scans.source.min()).tolist()
        method.set_state_group(DESIGN_GROUP, fit_design(scans[primary], self.adjust))
        missing = None
        if uncovered is not None and uncovered.any():
            missing = mask_missing_edges(uncovered, features.shape[1])
        if self.harmonise:
            codes = find_batch_codes(scans, self.harmonise)
            parameters = {"codes": codes}
            if len(codes):
                batches = build_batch_matrix(scans, self.harmonise, codes)
                design = self._build_design(method, scans)
                if missing is not None:
                    features = impute_features(
                        features, missing, np.concatenate([batches, design], 1)
                    )
                parameters |= fit_combat(features, batches, design, missing)
            method.set_state_group(COMBAT_GROUP, parameters)
        features = self._remove_batch_effects(method, features[primary], scans[primary])
        design = self._build_design(method, scans[primary])
        if missing is not None:
            features = impute_features(features, missing[primary], design)
        if self.adjust:
            method.set_state_group(REGRESSION_GROUP, {"slopes": fit_slopes(features, design)})
        if uncovered is not None:  # the regressors are centered, so regression preserves the mean
            method.set_state_group(IMPUTATION_GROUP, {"means": features.mean(0, np.float64)})

    def transform(
        self, method: Method, features: Array, scans: Scans, uncovered: Array | None = None
    ) -> Array:
        """Correct each row of `features` independently, preserving the dtype."""
        features = self._remove_batch_effects(method, features, scans)
        features = self._regress_out_confounds(method, features, scans)
        imputation = method.get_state_group(IMPUTATION_GROUP)  # empty in older stored models
        if uncovered is None or not uncovered.any() or not imputation:
            return features
        missing = mask_missing_edges(uncovered, features.shape[1])
        return np.where(missing, imputation["means"].astype(features.dtype), features)

    def _regress_out_confounds(self, method: Method, features: Array, scans: Scans) -> Array:
        if not self.adjust:
            return features
        design = self._build_design(method, scans)
        slopes = method.get_state_group(REGRESSION_GROUP)["slopes"]
        return _transform_rows(lambda rows: features[rows] - design[rows] @ slopes, features)

    def _remove_batch_effects(self, method: Method, features: Array, scans: Scans) -> Array:
        parameters = method.get_state_group(COMBAT_GROUP)
        if not self.harmonise or not len(parameters["codes"]):
            return features
        batches = build_batch_matrix(scans, self.harmonise, parameters["codes"])
        design = self._build_design(method, scans)  # ComBat leaves these effects to the regression
        return _transform_rows(
            lambda rows: apply_combat(features[rows], batches[rows], design[rows], parameters),
            features,
        )

    def _build_design(self, method: Method, scans: Scans) -> Array:
        return build_design_matrix(scans, self.adjust, method.get_state_group(DESIGN_GROUP))


def _transform_rows(function: Callable[[slice], Array], features: Array) -> Array:
    """Concatenate `function(rows)` over blocks of rows, in the dtype of `features`."""
    result, row_slices = np.empty_like(features), make_block_slices(*features.shape)
    list(map_threaded(lambda rows: np.copyto(result[rows], function(rows)), row_slices))
    return result
