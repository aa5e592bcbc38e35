"""Registry of the studies."""

from bench.core.errors import validate_choice
from bench.evaluation.studies.base import MAIN_STUDY, Study
from bench.evaluation.studies.definitions import DEFINITIONS

STUDIES = {study.name: study for study in DEFINITIONS}


def get_study(name: str) -> Study:
    """Return the study `name`, ignoring case. `main` is the implicit study of `bench run`."""
    studies = {MAIN_STUDY.name: MAIN_STUDY} | STUDIES
    return studies[validate_choice("study", name, studies)]
