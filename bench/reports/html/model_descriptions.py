"""The methods paragraph's sentences on each method's features and classifier.

Reports import no method, so the descriptions are keyed by the stored names and settings.
"""

from collections.abc import Sequence

from bench.evaluation.protocols.registry import get_protocol_class
from bench.reports.groups import group_by
from bench.reports.inference_text import describe_covariates
from bench.storage.records import MethodSummary
from bench.storage.store import ConfigurationResults

FISHER_FEATURES = "the Fisher z-transformed correlations between ROIs"
# Methods that end in the linear probe, other than those with a node-level readout.
PROBE_FEATURES = {
    "correlation-lr": "the Pearson correlations between ROIs",
    "confounds": "the covariates, without imaging data",
    "a-gcl": "an encoder's graph embedding",
    "bragcl": "an encoder's graph embedding",
}
READOUT_FEATURES = {
    "tangent": "the tangent vector of the correlations between node embeddings",
    "mean": "the mean of the node embeddings",
    "concat": "the concatenated node embeddings",
}
NETWORK_DESCRIPTIONS = {
    "gcn": "a graph convolutional network on the thresholded correlation graph",
    "braingnn": "a graph neural network with ROI-aware convolution and pooling",
    "braingb": "a message-passing network on the complete correlation graph",
    "bnt": "a transformer over the rows of the correlation matrix, with a clustering readout",
    "brainnetcnn": "a convolutional network on the correlation matrix",
    "meanmlp": "a multilayer perceptron on each time point, with outputs averaged over time",
    "bqn": "a quadratic network on the correlation matrix, with a clustering readout",
    "alter": "a transformer over the rows of the correlation matrix and their random-walk "
    "encodings, with a clustering readout",
    "bolt": "a transformer over overlapping windows of the ROI time series",
}
FIRST_STACKING_VERSION = (0, 3)  # earlier releases pooled borrowed labels in a ridge regression


def describe_models(results: Sequence[ConfigurationResults]) -> list[str]:
    """Describe the features, the classifier and the model selection of each method in `results`."""
    is_classification = bool(results[0].scoring.target.class_names)
    sentences = []
    for description, group in group_by(results, _describe_model).items():
        titles = dict.fromkeys(result.metadata.method.title for result in group)
        sentences.append(f"{'; '.join(titles)}: {description}.")
    methods = [result.metadata.method for result in results]
    if any(method.name == "confounds" for method in methods) and describe_covariates(results):
        sentences.append(f"The covariates were {describe_covariates(results)}.")
    probes = [result.metadata.method for result in results if _get_probe_features(result)]
    if any(method.settings.get("epochs") for method in probes):
        sentences.append("Encoders were pre-trained without labels, and then frozen.")
    if probes:
        sentences.append(_describe_probe(results[0]))
    if any(not method.origin and method.name in NETWORK_DESCRIPTIONS for method in methods):
        loss = "cross-entropy" if is_classification else "squared error"
        sentences.append(
            f"Supervised networks were trained on the {loss}, and kept the weights of the last "
            "epoch or, with a validation set, of the epoch with the lowest validation loss."
        )
    return sentences


def _get_probe_features(result: ConfigurationResults) -> str:
    """Name the input of the linear probe, or return "" if the method has another classifier."""
    method = result.metadata.method
    if method.readout:
        return READOUT_FEATURES[method.readout]
    if method.origin:
        return ""
    if method.name == "tangent-lr":
        return f"{_describe_tangent_features(result)} (shrinkage {method.settings['shrinkage']})"
    if method.name == "fenet-plus":
        has_bands = method.settings.get("bands")
        bands = (
            ", averaged over the broadband signal and three frequency bands" if has_bands else ""
        )
        covariates = ", and the covariates" if method.uses_covariates else ""
        return f"tangent vectors of the shrunk correlation matrix{bands}{covariates}"
    return PROBE_FEATURES.get(method.name, "")


def _describe_tangent_features(result: ConfigurationResults) -> str:
    is_transductive = get_protocol_class(result.metadata.protocol).transductive
    return (
        "the correlation matrix, shrunk toward the identity and projected to the tangent space at "
        f"the log-Euclidean mean of {'all' if is_transductive else 'the training'} scans"
    )


def _describe_model(result: ConfigurationResults) -> str:
    method, is_classification = result.metadata.method, bool(result.scoring.target.class_names)
    if features := _get_probe_features(result):
        return f"a linear probe on {features}"
    if method.origin:
        return "a user-defined method"
    match method.name:
        case "majority":
            constant = "class prevalence" if is_classification else "mean"
            return f"a constant prediction, the {constant} of the training labels"
        case "gate":
            return "a graph convolutional network on a graph of subjects, fine-tuned on the labels"
        case "svm":
            return _describe_svm(result, is_classification)
        case "cpm":
            return _describe_cpm(method, is_classification)
    return NETWORK_DESCRIPTIONS.get(method.name, "as in its citation")


def _describe_svm(result: ConfigurationResults, is_classification: bool) -> str:
    method = result.metadata.method
    kernel = "an RBF" if method.settings["kernel"] == "rbf" else "a linear"
    is_tangent = method.settings["features"] == "tangent"
    features = _describe_tangent_features(result) if is_tangent else FISHER_FEATURES
    model = (
        "a class-weighted support vector machine"
        if is_classification
        else "support vector regression"
    )
    return (
        f"{model} with {kernel} kernel on {features}; C was selected from 0.01 to 100, and the "
        "output was calibrated, on held-out subjects of the training fold"
    )


def _describe_cpm(method: MethodSummary, is_classification: bool) -> str:
    target = "the class indicator" if is_classification else "the target"
    return (
        f"least squares on two sums of {FISHER_FEATURES}: those that correlated positively, and "
        f"negatively, with {target} in the training fold at p < {method.settings['p_threshold']:g}"
        "; the output was calibrated on held-out subjects of that fold"
    )


def _describe_probe(result: ConfigurationResults) -> str:
    match len(result.scoring.target.class_names):
        case 0:
            model, criterion = "ridge regression", "squared error"
        case 2:
            model, criterion = "L2-regularised logistic regression", "AUC"
        case _:
            model, criterion = "L2-regularised multinomial logistic regression", "macro AUC"
    held_out = "in an inner cross-validation of up to five folds on the labelled training subjects"
    if result.metadata.protocol == "paper":
        held_out = "on the validation set"
    elif result.metadata.protocol == "fixed":
        held_out = f"on the validation set if there was one, and otherwise {held_out}"
    return (
        f"The linear probe was {model} on centred and scaled features. Its penalty was selected "
        f"from 13 values between 1e-5 and 10 by the {criterion} {held_out}, and its output was "
        "calibrated on the same held-out predictions."
    )


def describe_borrowing(results: Sequence[ConfigurationResults]) -> list[str]:
    """Describe how the configurations that borrow labels combine them with the target cohort's."""
    borrowing = [
        result
        for result in results
        if result.metadata.variant.borrow and not result.metadata.variant.source_only
    ]
    sentences = []
    for description, group in group_by(borrowing, _describe_combination).items():
        titles = dict.fromkeys(result.metadata.method.title for result in group)
        sources = dict.fromkeys(name for result in group for name in result.metadata.variant.borrow)
        sentences.append(
            f"Marked rows of {'; '.join(titles)} borrowed the labels of {', '.join(sources)}: "
            f"{description}."
        )
    return sentences


def _describe_combination(result: ConfigurationResults) -> str:
    if not _get_probe_features(result):
        return "the source's labelled scans were added to every training fold"
    version = tuple(map(int, result.fits[0].versions["fenet-bench"].split(".")[:2]))
    if version < FIRST_STACKING_VERSION:
        return (
            "the source's labelled scans were added to every training fold of a ridge regression, "
            "whose model selection used only the target cohort's subjects"
        )
    method = result.metadata.method
    is_linear = method.name in ("correlation-lr", "tangent-lr", "fenet-plus")
    atlas = ", on its own atlas" if is_linear else ""
    return (
        f"each source had a probe of its own{atlas}, which was stacked with the target cohort's "
        "probe with a non-negative weight that was estimated within each training fold"
    )
