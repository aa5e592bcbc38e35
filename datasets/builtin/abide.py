"""ABIDE I as used in the FENet paper, and the phenotype parsing shared with `abide_pcp`."""

import csv
import io
import re
from typing import override

from bench.core.errors import BenchError
from bench.core.options import format_option
from bench.datasets.atlases.catalogue import AAL
from bench.datasets.builtin.base import PAPER_LENGTH, PublicCohort
from bench.datasets.exclusions import Exclusion, Reason
from bench.datasets.normalization import normalize_site
from bench.datasets.numeric import parse_covariate
from bench.datasets.options import CohortOptions
from bench.datasets.raw_cohort import RawCohort, Record
from bench.datasets.readers.formats.spreadsheet import Row
from bench.datasets.readers.formats.text import decode_text
from bench.datasets.readers.series import parse_series
from bench.datasets.sources import SourceReader

PCP_URL = "https://s3.amazonaws.com/fcp-indi/data/Projects/ABIDE_Initiative/"
PHENOTYPE_FILENAME = "Phenotypic_V1_0b_preprocessed1.csv"
FENET_URL = (
    "https://github.com/mjliu99/FENet/archive/34d6e13d48307b9ed601b4593eb9663becdd7778.tar.gz"
)

TERMS = (
    "ABIDE is for non-commercial research. Cite Di Martino et al. (2014), Molecular "
    "Psychiatry 19, and the Preprocessed Connectomes Project (Craddock et al., 2013)."
)
CITATION = (
    "ABIDE I (Di Martino et al., Molecular Psychiatry 19, 2014), as preprocessed by the "
    "Preprocessed Connectomes Project (Craddock et al., 2013)"
)

# In seconds. The keys of stored fits hash these values, so correct them in `apply_corrections`.
TR_BY_SITE = {"PITT": 1.5, "OLIN": 1.5, "LEUVEN": 1.667, "SBL": 2.2, "KKI": 2.5, "OHSU": 2.5}
TR_BY_SITE |= {"UCLA": 3.0, "MAX_MUN": 3.0}
DEFAULT_TR = 2.0
# FENet's authors resampled every scan to 176 time points, which scales its effective TR.
# STANFORD and CMU have scans of two lengths, and are listed with the mean of the two.
RESAMPLED_LENGTH = 176
ACQUIRED_LENGTHS = {"PITT": 196, "SBL": 196, "YALE": 196, "MAX_MUN": 196, "OLIN": 206, "USM": 236}
ACQUIRED_LENGTHS |= {"LEUVEN": 246, "UM": 296, "STANFORD": 206, "CMU": 276}
# CMU's longer scans have a shorter TR: 316 time points of 1.5 s last as long as 236 of 2 s.
RESAMPLED_CMU_TR = 2.0 * 236 / RESAMPLED_LENGTH


class Abide(PublicCohort):
    """The time series released by FENet's authors, with the ABIDE consortium's diagnoses."""

    name = "abide"
    description = "ABIDE I as in the FENet paper: 743 subjects, AAL, 170 time points"
    terms, citation = TERMS, CITATION
    default_urls = (PCP_URL + PHENOTYPE_FILENAME, FENET_URL)
    fingerprint, scan_count = "548827002800a89b", 743
    length = PAPER_LENGTH

    @override
    def read_sources(self, reader: SourceReader, options: CohortOptions) -> RawCohort:
        rows, contents = read_phenotypes_and_scans(reader, r"FENet/FENet/feature/(\d+)\.csv$")
        records = []
        for row in rows:
            if row["SUB_ID"] in contents:
                record = parse_record(row)
                record.tr *= ACQUIRED_LENGTHS.get(record.site, RESAMPLED_LENGTH) / RESAMPLED_LENGTH
                try:
                    record.series = parse_series(contents[row["SUB_ID"]]).values
                except BenchError as error:
                    record.excluded = Exclusion(Reason.UNAVAILABLE, str(error))
                records.append(record)
        return RawCohort(self.name, records, AAL, "autism")

    @override
    def apply_corrections(self, raw_cohort: RawCohort, options: CohortOptions) -> None:
        for record in raw_cohort.records:
            if record.site == "CMU":
                record.former_tr, record.tr = record.tr, RESAMPLED_CMU_TR


def read_phenotypes_and_scans(
    reader: SourceReader, scan_pattern: str
) -> tuple[list[Row], dict[str, bytes]]:
    """Return the phenotypic table, and each scan's content by the ID `scan_pattern` captures."""
    pattern = re.compile(rf"{scan_pattern}|(?:^|/){re.escape(PHENOTYPE_FILENAME)}$")
    contents = {
        match[1] or PHENOTYPE_FILENAME: content
        for path, content in reader.iter_files(pattern)
        if (match := pattern.search(path))
    }
    if PHENOTYPE_FILENAME not in contents:
        raise BenchError(
            f"{reader} has no {PHENOTYPE_FILENAME}, which contains the diagnoses. Add that file "
            f"or its URL as a second {format_option('source')}: {PCP_URL}{PHENOTYPE_FILENAME}"
        )
    return parse_phenotypes(contents.pop(PHENOTYPE_FILENAME)), contents


def parse_phenotypes(content: bytes) -> list[Row]:
    """Parse and validate ABIDE's phenotypic table."""
    rows = list(csv.DictReader(io.StringIO(decode_text(content), newline="")))
    if not rows or "qc_func_rater_3" not in rows[0] or None in rows[-1].values():
        raise BenchError(f"{PHENOTYPE_FILENAME} is truncated, or is not ABIDE's phenotypic table.")
    return rows


def parse_record(row: Row) -> Record:
    """Convert a row of the phenotypic table to a record without time series."""
    site = normalize_site(row["SITE_ID"])
    qc_columns = ("qc_rater_1", "qc_func_rater_2", "qc_func_rater_3")
    return Record(
        subject=row["SUB_ID"],
        label=int(row["DX_GROUP"] == "1"),  # controls are coded as 2
        site=site,
        sex={"1": "M", "2": "F"}.get(row["SEX"], ""),
        age=parse_covariate(row["AGE_AT_SCAN"], "age"),
        motion=parse_covariate(row["func_mean_fd"], "motion"),
        tr=TR_BY_SITE.get(site, DEFAULT_TR),
        failed_qc=any(row[column] == "fail" for column in qc_columns),
        cells={"iq": row.get("FIQ", ""), "ados": row.get("ADOS_TOTAL", "")},
    )
