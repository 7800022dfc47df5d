"""Ed25519 and P-256 keys, in PEM."""

import hashlib
import os
from pathlib import Path

from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, ed25519

from matrix.errors import UsageError

PrivateKey = ed25519.Ed25519PrivateKey | ec.EllipticCurvePrivateKey
PublicKey = ed25519.Ed25519PublicKey | ec.EllipticCurvePublicKey
_PEM, _DER = serialization.Encoding.PEM, serialization.Encoding.DER
_PUBLIC = serialization.PublicFormat.SubjectPublicKeyInfo


def _is_p256(key: ec.EllipticCurvePrivateKey | ec.EllipticCurvePublicKey) -> bool:
    return isinstance(key.curve, ec.SECP256R1)


def private_key(pem: str, origin: str) -> PrivateKey:
    try:  # some CI systems hand over a line break as the two characters \n
        key = serialization.load_pem_private_key(pem.replace("\\n", "\n").strip().encode(errors="replace"), None)
    except TypeError:
        raise UsageError(f"{origin} is protected by a password; matrix needs a key without one") from None
    except (ValueError, UnsupportedAlgorithm):
        hint = "; this is the public one" if "PUBLIC KEY" in pem else "; `matrix keygen` makes one"
        raise UsageError(f"{origin} is not a private key in PEM{hint}") from None
    if isinstance(key, ed25519.Ed25519PrivateKey) or (isinstance(key, ec.EllipticCurvePrivateKey) and _is_p256(key)):
        return key
    raise UsageError(f"{origin} is neither an Ed25519 nor a P-256 key")


def public_key(pem: str, origin: str) -> PublicKey:
    if "PRIVATE KEY" in pem:
        return private_key(pem, origin).public_key()
    try:
        key = serialization.load_pem_public_key(pem.strip().encode(errors="replace"))
    except (ValueError, UnsupportedAlgorithm):
        raise UsageError(f"{origin} is not a public key in PEM") from None
    if isinstance(key, ed25519.Ed25519PublicKey) or (isinstance(key, ec.EllipticCurvePublicKey) and _is_p256(key)):
        return key
    raise UsageError(f"{origin} is neither an Ed25519 nor a P-256 key")


def key_id(key: PublicKey) -> str:
    """The SHA-256 of the key's SubjectPublicKeyInfo."""
    return hashlib.sha256(key.public_bytes(_DER, _PUBLIC)).hexdigest()


def public_pem(key: PrivateKey) -> bytes:
    return key.public_key().public_bytes(_PEM, _PUBLIC)


def sign(key: PrivateKey, message: bytes) -> bytes:
    return (
        key.sign(message)
        if isinstance(key, ed25519.Ed25519PrivateKey)
        else key.sign(message, ec.ECDSA(hashes.SHA256()))
    )


def is_signature(key: PublicKey, signature: bytes, message: bytes) -> bool:
    try:
        if isinstance(key, ed25519.Ed25519PublicKey):
            key.verify(signature, message)
        else:
            key.verify(signature, message, ec.ECDSA(hashes.SHA256()))
    except InvalidSignature:
        return False
    return True


def generate() -> PrivateKey:
    return ed25519.Ed25519PrivateKey.generate()


def write_pair(prefix: str) -> tuple[Path, Path]:
    key, private, public = generate(), Path(prefix + ".key"), Path(prefix + ".pub")
    for path in (private, public):
        if os.path.lexists(path):
            raise UsageError(f"{path} exists, and keygen never overwrites")
    secret = key.private_bytes(_PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    for path, mode, content in ((private, 0o600, secret), (public, 0o644, public_pem(key))):
        with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as file:
            file.write(content)
    return private, public
