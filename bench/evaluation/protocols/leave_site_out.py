"""The `site` protocol: leave-one-site-out cross-validation."""

from typing import override

import numpy as np

from bench.core.arrays import Array
from bench.core.errors import BenchError
from bench.evaluation.protocols.base import Protocol
from bench.evaluation.splitting import GroupSplitter


class LeaveSiteOut(Protocol):
    """Cross-validation with one test fold per site."""

    name = "site"
    caption = (
        "leave-one-site-out cross-validation; the test site is excluded from all fitting; every "
        "method uses {labels} of the other sites' labels, with model selection nested within them"
    )
    accepts_fold_count = False
    unit_of_inference = "site"

    @override
    def make_test_folds(self, splitter: GroupSplitter, testable: Array) -> list[Array]:
        sites = splitter.cohort.scans.site[testable]
        if (sites == "").any() or len(set(sites)) < 2:
            raise BenchError(
                "The site protocol requires at least two sites and a site for every scan. "
                f"{splitter.cohort.name} has {len(set(sites) - {''})}, and "
                f"{(sites == '').sum()} scans without a site."
            )
        return [testable[sites == site] for site in np.unique(sites)]

    @override
    def get_withheld_indices(self, splitter: GroupSplitter, test: Array, auxiliary: Array) -> Array:
        """Also withhold the scans of the test site, including those in source cohorts."""
        sites = splitter.cohort.scans.site
        same_site = auxiliary[np.isin(sites[auxiliary], sites[test])]
        return np.union1d(same_site, splitter.expand_to_groups(test, auxiliary))
