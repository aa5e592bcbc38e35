"""Controls for transfer learning with `borrow`, on six ABIDE sites with `tangent-lr`.

Usage: python results/scripts/borrowing_controls.py

It needs the cohorts `abide` and `abide-pcp` on CC200, and the atlases `aal` and `cc200`.
"""

import tempfile
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

import bench
from bench.datasets.atlases.geometry import resolve_geometry
from bench.datasets.cohort import Atlas
from bench.datasets.identity.overlap import mask_overlapping_subjects

TARGET_SITES = ("NYU", "USM", "PITT", "UM", "LEUVEN", "YALE")


def compute_mean_aucs(target: bench.Cohort, source: Any, **options: Any) -> tuple[float, float]:
    """Compute the mean AUC on `target`, without and with `source`."""
    with tempfile.TemporaryDirectory() as directory:
        scores = bench.run(
            "tangent-lr", target, borrow=source, jobs=1, results=directory, quiet=True, **options
        )
    variants = scores["variant"].str
    is_transfer, is_control = variants.contains("borrow"), variants.contains("source-only")
    return scores["auc"][~is_transfer & ~is_control].mean(), scores["auc"][is_transfer].mean()


def keep_centres(atlas: Atlas) -> Atlas:
    """Return `atlas` as a table of centres would give it."""
    return Atlas(names=atlas.names, centres=resolve_geometry(atlas).centres)


def run_controls(
    abide: bench.Cohort, cc200: bench.Cohort, site: str, rng: np.random.Generator
) -> dict[str, float]:
    """Run every control with `site` as the target."""
    target, others = abide[abide.scans.site == site], abide[abide.scans.site != site]
    few_labels = {"labels": 0.2, "seeds": 3}
    model = bench.fit("tangent-lr", cc200[cc200.scans.site != site], quiet=True)
    row = dict(
        zip(("alone", "stored model"), compute_mean_aucs(target, model, **few_labels), strict=True)
    )
    _, row["centres only"] = compute_mean_aucs(
        replace(target, atlas=keep_centres(target.atlas)),
        replace(model, atlas=keep_centres(model.atlas)),
        **few_labels,
    )
    shuffled = replace(others, labels=rng.permutation(others.labels))
    row["all labels"], row["shuffled source"] = compute_mean_aucs(
        target, shuffled, labels=1, seeds=5
    )
    new_ids = np.array([f"x{number}" for number in rng.permutation(len(cc200))])
    is_excluded = mask_overlapping_subjects(replace(cc200, subjects=new_ids), target)
    is_shared = np.isin(cc200.people, target.people)
    row["renamed subjects missed"] = (is_shared & ~is_excluded).sum()
    row["others excluded"] = (is_excluded & ~is_shared).sum()
    return row


def main() -> None:
    """Print one row per target site as CSV, and their mean."""
    abide, cc200 = bench.load_cohort("abide"), bench.load_cohort("abide-pcp", atlas="cc200")
    rng = np.random.default_rng(0)
    rows = {site: run_controls(abide, cc200, site, rng) for site in TARGET_SITES}
    table = pd.DataFrame(rows).T
    table.loc["mean"] = table.mean()
    print(table.round(1).to_csv(index_label="site"))


if __name__ == "__main__":
    main()
