"""The install's keys. They are files under PLANGATE_HOME, so that access to the database can't forge a history."""

import hmac
import secrets
from collections.abc import Callable
from contextlib import suppress
from functools import cache

from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from plangate.common.environment import home
from plangate.common.errors import Refusal
from plangate.common.files import new_private_file


def _read_or_create(name: str, generate: Callable[[], bytes]) -> bytes:
    path = home() / "keys" / name
    if not path.exists():
        # Of two processes that start together, both end up with the winner's key.
        with suppress(FileExistsError), new_private_file(path) as file:
            file.write(generate())
    return path.read_bytes()


def django_secret() -> str:
    return _read_or_create("django-secret", lambda: secrets.token_urlsafe(50).encode()).decode()


def _new_signing_key() -> bytes:
    return Ed25519PrivateKey.generate().private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )


@cache
def signing_key() -> Ed25519PrivateKey:
    key = serialization.load_pem_private_key(_read_or_create("signing.pem", _new_signing_key), password=None)
    if not isinstance(key, Ed25519PrivateKey):
        raise Refusal("invalid_setting", "keys/signing.pem holds no Ed25519 key.", "Restore it from a backup.")
    return key


def fingerprint(text: str) -> str:
    """A short hash of the text. It is keyed with this install's key, so a reader can't test a guess at the text."""
    return hmac.digest(signing_key().private_bytes_raw(), b"plangate fingerprint " + text.encode(), "sha256")[:6].hex()


def public_key_pem() -> str:
    public = signing_key().public_key()
    return public.public_bytes(serialization.Encoding.PEM, serialization.PublicFormat.SubjectPublicKeyInfo).decode()
