"""Content hashing."""

import hashlib
import json


def compute_hash(*parts: object) -> str:
    """Return 16 hexadecimal digits of the SHA-256 of bytes or JSON-serializable values.

    Storage keys and fold assignments derive from this hash, so it must never change.
    """
    hasher = hashlib.sha256()
    for part in parts:
        data = part if isinstance(part, bytes) else json.dumps(part, sort_keys=True).encode()
        hasher.update(len(data).to_bytes(8, "little"))
        hasher.update(data)
    return hasher.hexdigest()[:16]
