"""Support vector machine on connectivity, with a precomputed linear or RBF kernel."""

from typing import override

import numpy as np

from bench.core.arrays import Array, make_block_slices
from bench.core.threads import map_threaded
from bench.datasets.scans import Scans
from bench.methods.base import Method, setting
from bench.methods.models.linear.tangent_lr import TangentLR
from bench.methods.probe.base import BaseProbeMethod
from bench.methods.probe.solvers import compute_weighted_mean
from bench.methods.probe.span import ScaledFeatures
from bench.methods.probe.tangent import TangentSpaceMixin
from bench.methods.selection import BaseSolver, BaseSolverMethod, Problem

C_VALUES = (0.01, 0.1, 1.0, 10.0, 100.0)  # for features of unit total variance
EPSILON = 0.1  # half-width of the regression's insensitive zone, in standard deviations
TOLERANCE = 1e-5  # at libsvm's default of 1e-3, rounding errors in the features move probabilities


def compute_rbf_kernel(rows: Array, support_vectors: Array, gamma: Array) -> Array:
    """Compute exp(−`gamma` × squared distance), rows × support vectors, in float64."""

    def compute_squared_distances(columns: slice) -> Array:
        a, b = rows[:, columns].astype(float), support_vectors[:, columns].astype(float)
        return np.asarray(np.vecdot(a, a)[:, None] + np.vecdot(b, b) - 2 * a @ b.T)

    block_slices = make_block_slices(rows.shape[1], max(len(rows), len(support_vectors)))
    return np.asarray(np.exp(-gamma * sum(map_threaded(compute_squared_distances, block_slices))))


class LinearSVMSolver(BaseSolver):
    """Dual coefficients from libsvm, for each output. The candidates are the values of C."""

    candidates = C_VALUES

    def __init__(self, problem: Problem, is_regression: bool) -> None:
        self.problem, self.is_regression = problem, is_regression
        weights = np.pad(problem.weights, (0, len(problem.features) - len(problem.weights)))
        self.scaled = ScaledFeatures(problem.features, False, weights)
        self.design = self.scaled.compute_kernel()

    @override
    def fit_coefficients(self, indices: Array, candidate: float) -> Array:
        kernel = self.design[indices[:, None], indices]
        # A constant total weight keeps the scale of the scores equal in inner and final fits.
        weights = self.problem.weights[indices]
        weights = weights * (candidate * len(np.unique(self.problem.subject_ids)) / weights.sum())
        coefficients = np.zeros((len(self.problem.targets), len(self.design)))
        for row, labels in zip(coefficients, self.problem.targets[:, indices], strict=True):
            if labels.min() < labels.max():
                row[indices] = self._solve_dual(kernel, labels, weights)
        return coefficients

    def _solve_dual(self, kernel: Array, labels: Array, costs: Array) -> Array:
        """Return the dual coefficient of each scan, whose own value of C is in `costs`."""
        from sklearn.svm import SVC, SVR

        mean = compute_weighted_mean(labels, costs)
        # A fixed `random_state` keeps scikit-learn from drawing from NumPy's global generator.
        if self.is_regression:
            scale = float(np.sqrt(compute_weighted_mean((labels - mean) ** 2, costs)))
            labels = (labels - mean) / scale
            estimator = SVR(kernel="precomputed", epsilon=EPSILON, tol=TOLERANCE)
        else:
            scale, costs = 1.0, costs / (2 * np.where(labels == 1, mean, 1 - mean))
            estimator = SVC(kernel="precomputed", tol=TOLERANCE)
        estimator.random_state = 0
        estimator.fit(kernel, labels, sample_weight=costs)
        dual = np.zeros_like(labels)
        dual[estimator.support_] = scale * estimator.dual_coef_[0]
        return dual

    @override
    def store_model(self, method: BaseProbeMethod, coefficients: Array, bias: Array) -> None:
        weight = self.scaled.combine_scans(coefficients) * self.scaled.scale
        super().store_model(method, weight, bias - weight @ self.scaled.mean)


class RBFSolver(LinearSVMSolver):
    """Solver with an RBF kernel whose gamma is the inverse of the features' total variance."""

    def __init__(self, problem: Problem, is_regression: bool) -> None:
        super().__init__(problem, is_regression)
        squared_norms = self.design.diagonal()
        self.design = np.exp(2 * self.design - squared_norms - squared_norms[:, None])

    @override
    def store_model(self, method: BaseProbeMethod, coefficients: Array, bias: Array) -> None:
        is_support = coefficients.any(0)
        is_support[0] = True  # a constant model still needs one column
        kernel = {
            "support_vectors": self.problem.features[is_support],
            "gamma": self.scaled.scale[0] ** 2,
        }
        method.set_state_group("kernel", kernel)
        BaseSolver.store_model(self, method, coefficients[:, is_support], bias)


class SVM(TangentSpaceMixin, BaseSolverMethod):
    """Support vector classification or regression, with C selected inside the training fold."""

    name, title = "svm", "SVM"
    citation = "Cortes and Vapnik, Machine Learning 20, 1995; Chang and Lin, LIBSVM, 2011"
    departures = (
        "C is selected from 0.01 to 100, for features of unit total variance, on held-out scans of "
        "the training fold. Those scans also calibrate the probabilities, with the linear probe's "
        "calibration instead of Platt scaling.",
        "Classes have equal total weight, and several classes are fitted one-versus-rest.",
        "In regression, the intercept makes the mean training prediction equal the mean label.",
    )

    features = setting(
        "fisher",
        "connectivity measure: Fisher's z of the correlations, or the features of tangent-lr",
        choices=["fisher", "tangent"],
    )
    kernel = setting(
        "linear",
        "kernel; a stored rbf model contains the features of its support vectors",
        choices=["linear", "rbf"],
        late=True,
    )
    space = {"features": ["fisher", "tangent"], "kernel": ["linear", "rbf"]}
    is_parameter_free = True

    @property
    @override
    def has_pretraining(self) -> bool:
        return self.features == "tangent" or self.fold_steps is not Method.fold_steps

    @override
    def pretrain(self, scans: Scans) -> None:
        if self.features == "tangent":
            self.fit_references(scans)

    @override
    def compute_mean_log(self, scans: Scans) -> Array:
        return TangentLR().compute_mean_log(scans)

    @override
    def compute_tangent_features(self, scans: Scans, whitening: Array) -> Array:
        return TangentLR().compute_tangent_features(scans, whitening)

    @override
    def extract_features(self, scans: Scans) -> Array:
        if self.features == "tangent":
            return super().extract_features(scans)
        return BaseSolverMethod.extract_features(self, scans)

    @override
    def make_solver(self, problem: Problem) -> BaseSolver:
        solver_class = RBFSolver if self.kernel == "rbf" else LinearSVMSolver
        return solver_class(problem, is_regression=not self.target.class_names)

    @override
    def compute_logits(self, features: Array) -> Array:
        if self.kernel == "rbf":
            features = compute_rbf_kernel(features, **self.get_state_group("kernel"))
        return super().compute_logits(features)
