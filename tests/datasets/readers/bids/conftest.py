"""Fixtures for the tests of BIDS derivatives."""

import numpy as np
import pytest
from derivative_writers import simulate_run, write_participants, write_xcp_d


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def xcp_d_runs(rng):
    """Write the directory xcp_d, with four subjects of one run each."""
    simulated_runs = [simulate_run(rng) for _ in range(4)]
    for number, run in enumerate(simulated_runs):
        write_xcp_d("xcp_d", f"sub-{number:02d}_task-rest", run)
    write_participants("xcp_d", 4)
    return simulated_runs
