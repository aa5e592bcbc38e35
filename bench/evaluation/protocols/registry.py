"""Registry of the protocols. Classes are imported lazily, so that `--help` loads no NumPy."""

import pkgutil
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from bench.evaluation.protocols.base import Protocol

# The values of the `protocol` option, each with its "module:Class".
PROTOCOLS = {
    "cv": "cross_validation:CrossValidation",
    "paper": "paper:PaperProtocol",
    "site": "leave_site_out:LeaveSiteOut",
    "fixed": "fixed:FixedSplit",
}
# These require a second cohort, from the `test_on` option or the transfer study.
CROSS_COHORT_PROTOCOLS = {"external": "transfer:ExternalValidation"}


def get_protocol_class(name: str) -> type[Protocol]:
    """Import and return the class of the protocol `name`."""
    class_path = (PROTOCOLS | CROSS_COHORT_PROTOCOLS)[name]
    protocol_class: type[Protocol] = pkgutil.resolve_name(f"{__package__}.{class_path}")
    return protocol_class
