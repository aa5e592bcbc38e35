"""Tests of selecting scans by BIDS entities."""

import pytest
from derivative_writers import SPACE, read_directory, simulate_run, write_participants, write_xcp_d

from bench import BenchError


def test_selector_lists_candidates_and_qualifies_name(rng, xcp_d_runs):
    assert (
        read_directory().name == read_directory(task="REST").name == "xcp_d[task=rest atlas=Gordon]"
    )
    write_xcp_d("xcp_d", "sub-00_task-nback", simulate_run(rng))
    write_xcp_d("xcp_d", "sub-00_task-rest", xcp_d_runs[0], atlas="Glasser")
    with pytest.raises(BenchError, match=r"(?s)nback \(1 subject\), rest \(4 subjects\).*Glasser"):
        read_directory()
    assert read_directory(task="nback").name == "xcp_d[task=nback atlas=Gordon]"
    with pytest.raises(BenchError, match="Did you mean Gordon"):
        read_directory(task="rest", atlas="Gordn")
    write_xcp_d("xcp_d", "sub-00_task-rest", xcp_d_runs[0], space="fsLR")
    with pytest.raises(BenchError, match=f"`space`: {SPACE}.*fsLR"):
        read_directory(task="rest", atlas="Gordon")
    raw_cohort = read_directory(task="rest", atlas="Gordon", space="fsLR")
    assert (raw_cohort.name, len(raw_cohort.usable_records)) == (
        "xcp_d[task=rest atlas=Gordon space=fsLR]",
        1,
    )


@pytest.mark.parametrize("entity", ["acq", "rec", "hash", "dir", "echo", "desc"])
def test_selector_requires_value_for_varying_entity(rng, entity):
    for number in range(4):
        write_xcp_d(
            "xcp_d", f"sub-0{number}_task-rest_{entity}-{'ab'[number // 2]}", simulate_run(rng)
        )
    write_participants("xcp_d", 4)
    with pytest.raises(BenchError, match=rf"`entity`: {entity}=a \(2 subjects\), {entity}=b"):
        read_directory()
    raw_cohort = read_directory(entity={entity: "b"})
    assert [record.subject for record in raw_cohort.usable_records] == ["sub-02", "sub-03"]
    assert f"{entity}=b" in raw_cohort.name
    assert len(read_directory(entity=f"{entity}=a,b").usable_records) == 4


def test_selector_treats_template_cohorts_as_spaces(rng):
    for number in range(2):
        space = f"MNIPediatricAsym_cohort-{number}_res-2"
        write_xcp_d("xcp_d", f"sub-0{number}_task-rest", simulate_run(rng), space=space)
    write_participants("xcp_d", 2)
    for space in (None, "MNIPediatricAsym"):
        with pytest.raises(BenchError, match=r"Asym:cohort-0 .*Asym:cohort-1"):
            read_directory(space=space)
    for space in ("MNIPediatricAsym:cohort-1", "MNIPediatricAsym:cohort-1:res-2"):
        raw_cohort = read_directory(space=space)
        assert [record.subject for record in raw_cohort.usable_records] == ["sub-01"]
        assert "space=MNIPediatricAsym:cohort-1]" in raw_cohort.name
