"""The tables of `bench explain`."""

import numpy as np
import pandas as pd

from bench.core.arrays import Array
from bench.models.explanation.bands import get_group_names
from bench.models.explanation.loading import Explanation, normalize_weights
from bench.models.explanation.networks import (
    NetworkTest,
    assign_network_pairs,
    index_networks,
    list_network_pairs,
)

TABLE_NAMES = ("rois", "connections", "networks", "bands", "spectra")


def build_tables(explanation: Explanation) -> dict[str, pd.DataFrame]:
    """Return those of `TABLE_NAMES` that `explanation` has the data for."""
    tables = {"rois": _build_roi_table(explanation)}
    if explanation.pattern is not None:
        tables["connections"] = _build_connection_table(explanation, explanation.pattern)
    if explanation.network_test:
        table = build_network_table(explanation, explanation.network_test)
        order = np.lexsort((-table["statistic"].abs(), table["p_fwe"]))
        tables["networks"] = table.iloc[order].reset_index(drop=True)
    if "spectrum_mean" in explanation.summaries:
        tables["bands"] = _build_band_table(explanation.summaries)
        tables["spectra"] = _build_spectrum_table(explanation)
    return tables


def build_network_table(explanation: Explanation, test: NetworkTest) -> pd.DataFrame:
    """Return the test and the model's pattern, in the order of `list_network_pairs`."""
    names = np.array(index_networks(test.networks)[0])
    first, second = list_network_pairs(test.networks)
    pair_indices = assign_network_pairs(test.networks)
    counts = np.bincount(pair_indices)
    pattern = importance = np.full(len(counts), np.nan)
    if explanation.pattern is not None:
        pattern = np.bincount(pair_indices, explanation.pattern) / counts
        importance = normalize_weights(np.bincount(pair_indices, explanation.connection_weights))
    return pd.DataFrame(
        {
            "network_a": names[first],
            "network_b": names[second],
            "effect": np.array(test.effect, float),
            "p_fwe": np.array(test.p_fwe, float),
            "statistic": np.array(test.statistic, float),
            "contrast": test.contrast,
            "connections": counts,
            "pattern": pattern,
            "importance": importance,
        }
    )


def _build_roi_table(explanation: Explanation) -> pd.DataFrame:
    columns = {"roi": np.array(explanation.atlas.names), "importance": explanation.roi_importance}
    if explanation.atlas.networks:
        columns["network"] = np.array(explanation.atlas.networks)
    if explanation.atlas.centres:
        columns |= zip("xyz", np.round(explanation.atlas.centres, 1).T, strict=True)
    return _sort_by_importance(columns)


def _build_connection_table(explanation: Explanation, pattern: Array) -> pd.DataFrame:
    names, networks = np.array(explanation.atlas.names), np.array(explanation.atlas.networks)
    first, second = np.triu_indices(len(names), 1)
    columns = {
        "roi": names[first],
        "other": names[second],
        "importance": normalize_weights(explanation.connection_weights),
        "pattern": pattern,
        "stability": explanation.summaries.get("stability", pattern * np.nan).round(4),
    }
    if len(networks):
        columns |= {"network": networks[first], "other_network": networks[second]}
    return _sort_by_importance(columns)


def _sort_by_importance(columns: dict[str, Array]) -> pd.DataFrame:
    return pd.DataFrame(columns).sort_values("importance", ascending=False, ignore_index=True)


def _build_band_table(summaries: dict[str, Array]) -> pd.DataFrame:
    rows = [
        (*name.removeprefix("band.").split(" ", 1), float(contribution))
        for name, contribution in summaries.items()
        if name.startswith("band.")
    ]
    return pd.DataFrame(sorted(rows), columns=["domain", "band", "contribution"])


def _build_spectrum_table(explanation: Explanation) -> pd.DataFrame:
    means, errors = (explanation.summaries[f"spectrum_{name}"] for name in ("mean", "error"))
    columns = {"rank": np.arange(1, means.shape[1] + 1)}
    for index, group in enumerate(get_group_names(explanation.target)):
        columns[f"{group}_mean"] = means[index]
        columns[f"{group}_error"] = errors[index]
    return pd.DataFrame(columns)
