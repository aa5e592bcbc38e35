"""ADHD-200 training release: AAL time series from the Athena pipeline."""

import csv
import gzip
import io
import re
from typing import NamedTuple, override

from bench.core.errors import BenchError
from bench.datasets.atlases.catalogue import AAL
from bench.datasets.atlases.definitions import extract_atlas
from bench.datasets.builtin.base import PAPER_LENGTH, PublicCohort
from bench.datasets.exclusions import Exclusion, Reason
from bench.datasets.normalization import normalize_category, normalize_site
from bench.datasets.numeric import parse_covariate
from bench.datasets.options import CohortOptions
from bench.datasets.raw_cohort import RawCohort, Record
from bench.datasets.readers.formats.spreadsheet import Row
from bench.datasets.readers.formats.text import decode_text
from bench.datasets.readers.series import parse_series
from bench.datasets.sources import SourceReader

MIRROR_URL = (
    "https://github.com/PercyZhai/FGM_Neighborhood/archive/"
    "8f201339a3095a2d00021ae5603efbf1d8884196.tar.gz"
)
TR_BY_SITE = {"KKI": 2.5, "NYU": 2.0, "NeuroIMAGE": 1.96, "OHSU": 2.5, "Peking": 2.0}
TR_BY_SITE |= {"Pittsburgh": 1.5, "WashU": 2.5}
SUBTYPES = {"0": "control", "1": "combined", "2": "hyperactive", "3": "inattentive"}

# The mirror's `Peking` directory duplicates `Peking_1` to `Peking_3`, so it is not matched.
SOURCE_FILE_PATTERN = re.compile(
    r"(?:^|/)(?:(?P<directory>KKI|NYU|NeuroIMAGE|OHSU|Peking_\d|Pittsburgh|WashU)/(?:"
    r"(?P<id>\d{7})/sfnwmrda\d{7}_session_(?P<session>\d+)_rest_(?P<run>\d+)_aal_TCs\.1D"
    r"|(?P=directory)_(?P<table>phenotypic|motion)\.csv"
    r")|templates/aal_mask_pad\.nii\.gz)$"
)


class Run(NamedTuple):
    """One run of a subject. Runs sort by session, then by run number."""

    session: int
    number: int
    content: bytes


class AdhdFull(PublicCohort):
    """The first run of every ADHD-200 subject."""

    name = "adhd-full"
    description = "ADHD-200: all 768 subjects, with scans of 72 to 257 time points"
    terms = (
        "ADHD-200 is for non-commercial research, and its official host asks users to "
        "register: https://www.nitrc.org/frs/?group_id=383. Cite the ADHD-200 Consortium (2012) "
        "and Bellec et al. (2017), NeuroImage 144."
    )
    citation = (
        "ADHD-200 (ADHD-200 Consortium, 2012), as preprocessed by the Athena pipeline "
        "(Bellec et al., NeuroImage 144, 2017)"
    )
    default_urls = (MIRROR_URL,)
    fingerprint, scan_count = "9cfbacd7f0c29ffc", 768

    @override
    def get_cache_name(self, options: CohortOptions) -> str:
        return "adhd"  # `AdhdFull` and `Adhd` share one cache file

    @override
    def read_sources(self, reader: SourceReader, options: CohortOptions) -> RawCohort:
        first_runs: dict[int, Run] = {}
        phenotypes: dict[int, tuple[str, Row]] = {}
        motion_by_file: dict[str, str] = {}
        atlas = AAL
        for path, content in reader.iter_files(SOURCE_FILE_PATTERN):
            match = SOURCE_FILE_PATTERN.search(path)
            assert match is not None
            if match["id"]:
                subject = int(match["id"])
                run = Run(int(match["session"]), int(match["run"]), content)
                first_runs[subject] = min(run, first_runs.get(subject, run))
            elif match["table"] == "phenotypic":
                for row in _parse_rows(content):
                    subject = int(row.get("ScanDir ID") or row["ScanDirID"])
                    phenotypes[subject] = normalize_site(match["directory"]), row
            elif match["table"] == "motion":
                motion_by_file |= {
                    row["File"]: row["Max Motion (mm)"] for row in _parse_rows(content)
                }
            else:
                from nibabel import Nifti1Image

                atlas = extract_atlas(Nifti1Image.from_bytes(gzip.decompress(content)))
        records = [
            _parse_record(f"{subject:07d}", site, row, first_runs.get(subject), motion_by_file)
            for subject, (site, row) in phenotypes.items()
        ]
        return RawCohort(self.name, records, atlas, "ADHD")


class Adhd(AdhdFull):
    """The closest rule-based approximation of the FENet paper's ADHD-200 cohort."""

    name = "adhd"
    description = "ADHD-200: 458 subjects of 170 time points or more, from sites that have patients"
    length = PAPER_LENGTH

    @override
    def apply_corrections(self, raw_cohort: RawCohort, options: CohortOptions) -> None:
        sites_with_patients = {record.site for record in raw_cohort.records if record.label == 1}
        for record in raw_cohort.usable_records:
            if record.site not in sites_with_patients:
                record.excluded = Exclusion(Reason.SITE_WITHOUT_PATIENTS)


def _parse_rows(content: bytes) -> list[Row]:
    return list(csv.DictReader(io.StringIO(decode_text(content), newline="")))


def _parse_record(
    subject: str, site: str, row: Row, first_run: Run | None, motion_by_file: dict[str, str]
) -> Record:
    record = Record(
        subject=subject,
        label=int(row["DX"] != "0"),
        site=site,
        sex={"1": "M", "0": "F"}.get(row["Gender"], ""),
        age=parse_covariate(row["Age"], "age"),
        tr=TR_BY_SITE[site],
        cells={
            "subtype": SUBTYPES[row["DX"]],
            "index": row.get("ADHD Index", ""),
            # Full-scale IQ, from four subtests if available, otherwise from two.
            "iq": normalize_category(row.get("Full4 IQ", ""))
            or normalize_category(row.get("Full2 IQ", "")),
        },
    )
    if first_run is None:
        record.excluded = Exclusion(Reason.UNAVAILABLE)
        return record
    session, run, content = first_run
    record.failed_qc = row.get(f"QC_S{session}_Rest_{run}", row.get(f"QC_Rest_{run}")) == "0"
    record.motion = parse_covariate(
        motion_by_file.get(f"rp_{subject}_session_{session}_rest_{run}.1D", ""), "motion"
    )
    try:
        record.series = parse_series(content).values
    except BenchError as error:
        record.excluded = Exclusion(Reason.UNAVAILABLE, str(error))
    return record
