"""JSON serialization of records. A .gz file is compressed, and its checksum detects corruption."""

import gzip
import json
import zlib
from pathlib import Path
from typing import Any

import msgspec

from bench.core.errors import BenchError
from bench.core.files import write_atomic
from bench.storage.migrations import FORMAT_VERSION, migrate_document

# ValueError covers invalid JSON, and msgspec's error for a missing or mistyped field.
DECODING_ERRORS = (OSError, EOFError, zlib.error, ValueError, TypeError, AttributeError)


class CorruptRecordError(BenchError):
    """A stored record cannot be decoded."""


def save_record(path: Path, record: object) -> None:
    """Write `record` to `path` atomically, with the current format version."""
    document = {"format": FORMAT_VERSION, **msgspec.to_builtins(record, enc_hook=_encode_numpy)}
    content = json.dumps(document, ensure_ascii=False).encode()
    write_atomic(path, gzip.compress(content, mtime=0) if path.suffix == ".gz" else content)


def load_record[Record](path: Path, record_type: type[Record]) -> Record:
    """Read a `record_type` that this release or an earlier one wrote.

    Raises
    ------
    CorruptRecordError
        If the file cannot be read or decoded.
    BenchError
        If a later release wrote the file.
    """
    try:
        content = path.read_bytes()
        document = json.loads(gzip.decompress(content) if path.suffix == ".gz" else content)
        version = int(document["format"])
        if version <= FORMAT_VERSION:
            return msgspec.convert(migrate_document(document, record_type, version), record_type)
    except KeyError as error:
        raise CorruptRecordError(f"{path} is corrupt (missing field {error}).") from error
    except DECODING_ERRORS as error:
        raise CorruptRecordError(f"{path} is corrupt ({error}).") from error
    raise BenchError(f"{path} has format {version}, from a later release. Upgrade to read it.")


def _encode_numpy(value: Any) -> Any:
    return value.tolist()
