"""A gate's keys, which are Ed25519 or P-256 in PEM, and a person's, which may be any that they use for SSH."""

import hashlib
import os
from collections.abc import Callable
from pathlib import Path

from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, padding, rsa

from matrix.language.errors import UsageError

PrivateKey = ed25519.Ed25519PrivateKey | ec.EllipticCurvePrivateKey
PublicKey = ed25519.Ed25519PublicKey | ec.EllipticCurvePublicKey
PersonalKey = PrivateKey | rsa.RSAPrivateKey
PersonalPublicKey = PublicKey | rsa.RSAPublicKey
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


def personal_key(text: str, origin: str, passphrase: Callable[[], str]) -> PersonalKey:
    load = serialization.load_ssh_private_key if "OPENSSH PRIVATE KEY" in text else serialization.load_pem_private_key
    data = text.strip().encode(errors="replace") + b"\n"
    try:
        key = load(data, None)
    except TypeError:
        try:
            key = load(data, passphrase().encode())
        except (TypeError, ValueError, UnsupportedAlgorithm):
            raise UsageError(f"that passphrase does not open {origin}") from None
    except (ValueError, UnsupportedAlgorithm):
        why = (
            "a key in a hardware token cannot be used"
            if "PRIVATE KEY" in text
            else "name the private one, without .pub"
        )
        raise UsageError(f"{origin} is not a private key in PEM or OpenSSH's format; {why}") from None
    if not isinstance(key, PersonalKey):
        raise UsageError(f"{origin} is not an Ed25519, ECDSA or RSA key")
    return key


def personal_public_key(text: str, origin: str) -> PersonalPublicKey:
    data = text.strip().encode(errors="replace")
    try:
        key = (
            serialization.load_pem_public_key(data) if b"-----" in data[:5] else serialization.load_ssh_public_key(data)
        )
    except (ValueError, UnsupportedAlgorithm):
        raise UsageError(f"{origin} is not a public key in PEM or OpenSSH's format") from None
    if not isinstance(key, PersonalPublicKey) or (isinstance(key, rsa.RSAPublicKey) and key.key_size < 2048):
        raise UsageError(f"{origin} is not an Ed25519 or ECDSA key, or an RSA key of 2048 bits or more")
    return key


def key_id(key: PersonalPublicKey) -> str:
    """The SHA-256 of the key's SubjectPublicKeyInfo."""
    return hashlib.sha256(key.public_bytes(_DER, _PUBLIC)).hexdigest()


def public_pem(key: PrivateKey) -> bytes:
    return key.public_key().public_bytes(_PEM, _PUBLIC)


def sign(key: PersonalKey, message: bytes) -> bytes:
    if isinstance(key, ed25519.Ed25519PrivateKey):
        return key.sign(message)
    if isinstance(key, rsa.RSAPrivateKey):
        return key.sign(message, padding.PKCS1v15(), hashes.SHA256())
    return key.sign(message, ec.ECDSA(hashes.SHA256()))


def is_signature(key: PersonalPublicKey, signature: bytes, message: bytes) -> bool:
    try:
        if isinstance(key, ed25519.Ed25519PublicKey):
            key.verify(signature, message)
        elif isinstance(key, rsa.RSAPublicKey):
            key.verify(signature, message, padding.PKCS1v15(), hashes.SHA256())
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
