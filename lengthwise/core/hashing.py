"""Hashes that are the same in every process, on every machine and in every release."""

import hashlib


def stable_hash(*parts: object) -> int:
    """Return a 63-bit hash of the parts as strings. Stored shorteners and seeded results depend on it."""
    digest = hashlib.blake2b(digest_size=8)
    for part in parts:
        data = str(part).encode("utf-8", "surrogatepass")
        digest.update(len(data).to_bytes(8, "little"))
        digest.update(data)
    return int.from_bytes(digest.digest(), "little") >> 1
