"""Options of auxiliary cohorts, as in synthetic[length=40]."""

from functools import partial
from pathlib import Path

import numpy as np
import pytest
from named_atlases import write_label_image
from writers import write_scans

import bench
from bench import BenchError
from bench.core.options import ensure_list
from bench.datasets.atlases.catalogue import AAL
from bench.datasets.auxiliary import load_with_auxiliary, resolve_inline_paths
from bench.datasets.options import CohortOptions


def test_load_with_auxiliary_applies_exclusions_per_cohort():
    specs = [("synthetic", True), ("synthetic[exclude-sites=North+West length=40]", False)]
    options = CohortOptions(only_sites="West")
    (primary,), (complete, subset) = load_with_auxiliary("synthetic", specs, options)
    assert (len(primary), len(complete), len(subset), subset.scans.points) == (40, 120, 40, 40)
    assert (complete.labels >= 0).all()
    assert (subset.labels == -1).all()


@pytest.mark.parametrize("spec", ["synthetic[lenght=4]", "synthetic[length=x]", "synthetic[pad=1]"])
def test_load_with_auxiliary_rejects_invalid_inline_options(spec):
    with pytest.raises(BenchError, match="option"):
        load_with_auxiliary("synthetic", [(spec, True)], CohortOptions())


def write_manifest(name, roi_count, header=""):
    Path(name).mkdir()
    series = np.random.default_rng(roi_count).normal(size=(4, 30, roi_count))
    write_scan = partial(np.savetxt, header=header, comments="")
    write_scans(series, write_scan, "txt", name).to_csv(f"{name}.csv", index=False)
    return f"{name}.csv"


@pytest.mark.parametrize(
    ("roi_count", "header", "brackets", "expected"),
    [
        (100, "", "", "schaefer100"),
        (200, "", "[atlas=cc200]", "cc200"),
        (116, " ".join(AAL.names), "", "aal"),
        (100, " ".join(AAL.names[:100]), "", "aal"),
        (50, "", "", ""),
    ],
    ids=["inherited", "brackets", "header", "header of equal size", "other size"],
)
def test_load_with_auxiliary_shares_the_atlas_only_as_a_default(
    roi_count, header, brackets, expected
):
    spec = write_manifest("other", roi_count, header) + brackets
    options = CohortOptions(atlas="schaefer100", orientation="time-by-roi")
    (primary,), (auxiliary,) = load_with_auxiliary(
        write_manifest("lab", 100), [(spec, True)], options
    )
    assert (primary.atlas.name, auxiliary.atlas.name) == ("schaefer100", expected)


def test_load_with_auxiliary_keeps_a_built_in_cohorts_atlas(archive):
    bench.fetch("abide", archive)
    options = CohortOptions(atlas=write_label_image())
    (primary,), (abide,) = load_with_auxiliary(
        write_manifest("lab", 100), [("abide", True)], options
    )
    assert (len(primary.atlas.centres), abide.atlas.name) == (100, "aal")


def test_resolve_inline_paths_resolves_only_files(tmp_path):
    (tmp_path / "my rois.tsv").touch()
    resolved = resolve_inline_paths("[pad atlas='my rois.tsv' only-sites=A]", tmp_path)
    assert resolved == f"[pad atlas='{tmp_path / 'my rois.tsv'}' only-sites=A]"
    assert resolve_inline_paths("[atlas=cc200]", tmp_path) == "[atlas=cc200]"


@pytest.mark.parametrize("options", ["length=40,only-sites=West", "only-sites=North,West"])
def test_comma_between_inline_options_names_the_separators(options):
    with pytest.raises(BenchError, match="separate options with spaces"):
        bench.run("majority", "synthetic", borrow=f"synthetic[{options}]")


def test_comma_in_brackets_does_not_separate_datasets():
    expected = ["a.tsv[only-rois=1-3,5]", "b[1].tsv", "c[.tsv", "adhd"]
    assert ensure_list(", ".join(expected)) == expected
