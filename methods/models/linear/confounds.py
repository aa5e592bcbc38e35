"""Baseline that uses demographic and acquisition covariates, and no imaging data."""

from typing import ClassVar, override

from bench.core.arrays import Array
from bench.datasets.scans import Scans
from bench.methods.base import Family
from bench.methods.features.cache import InputType
from bench.methods.features.covariates import encode_covariates, fit_covariate_encoding
from bench.methods.probe.base import BaseProbeMethod


class Confounds(BaseProbeMethod):
    """Linear probe on site, age, sex and head motion."""

    name, title = "confounds", "Confounds"
    family: ClassVar[Family] = "reference"
    citation = "A linear model of site, age, sex and head motion, without imaging data"

    @property
    @override
    def needs(self) -> set[str]:
        return {"covariates"}

    @property
    @override
    def reads(self) -> InputType:
        return "nothing"

    @override
    def pretrain(self, scans: Scans) -> None:
        self.set_state_group("covariates", fit_covariate_encoding(scans))

    @override
    def extract_features(self, scans: Scans) -> Array:
        return encode_covariates(scans, self.get_state_group("covariates"))
