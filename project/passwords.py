"""Passwords and tokens as hashes, each written as `scheme:salt:digest`."""

import hashlib
import hmac
import os
import re

HASH = re.compile(r"(scrypt|sha256):([0-9a-f]{32}):[0-9a-f]{64}")
_NO_SALT = bytes(16)
# One for the life of the process, so that reading the same project again gives the same hashes.
_OWN_SALT = os.urandom(16)


def hash_password(password: str) -> str:
    """For storing: it is slow to guess from."""
    return _hash("scrypt", os.urandom(16), password)


def hash_known_password(password: str) -> str:
    """For one that a project's files give as it is. The hash only keeps it out of the other processes."""
    return _hash("sha256", _OWN_SALT, password)


def hash_token(token: str) -> str:
    """A token is random, and so needs neither salt nor slowness."""
    return _hash("sha256", _NO_SALT, token)


def is_password(password: str, stored: str | None) -> bool:
    """It takes as long whether or not there is such a user."""
    scheme, salt, _ = (stored or hash_token("")).split(":")
    hashes = {each: _hash(each, bytes.fromhex(salt), password) for each in ("scrypt", "sha256")}
    return stored is not None and hmac.compare_digest(hashes[scheme], stored)


def _hash(scheme: str, salt: bytes, text: str) -> str:
    given = text.encode(errors="surrogatepass")
    if scheme == "scrypt":
        digest = hashlib.scrypt(given, salt=salt, n=1 << 14, r=8, p=5, dklen=32)
    else:
        digest = hmac.digest(salt, given, "sha256")
    return f"{scheme}:{salt.hex()}:{digest.hex()}"
