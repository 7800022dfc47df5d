"""The sandbox's filter on system calls, as the classic BPF that bubblewrap takes.

A read-only mount does not keep a program from writing to a Unix socket in it, nor does a network namespace. So the only
sockets that can be made are those that the namespace confines, and connected pairs.
"""

import errno
import platform
import socket
import struct
from typing import Final

from msgspec import Struct

from matrix.language.errors import Inconclusive


class _Machine(Struct, frozen=True):
    audit_arch: int
    socket: int
    socketpair: int


_MACHINES: Final = {
    "x86_64": _Machine(0xC000003E, 41, 53),
    "aarch64": _Machine(0xC00000B7, 198, 199),
    "riscv64": _Machine(0xC00000F3, 198, 199),
}
_IO_URING_SETUP: Final = 425  # a ring can make a socket without the system call
_X32: Final = 0x40000000
_AF_NETLINK: Final = 16
_LOAD, _AND, _IF_EQUAL, _IF_AT_LEAST, _RETURN = 0x20, 0x54, 0x15, 0x35, 0x06
_NUMBER, _ARCH, _FIRST_ARGUMENT, _SECOND_ARGUMENT = 0, 4, 16, 24
_ALLOW, _ERRNO = 0x7FFF0000, 0x00050000


def _instruction(code: int, operand: int, skip_if_true: int = 0, skip_if_false: int = 0) -> bytes:
    return struct.pack("=HBBI", code, skip_if_true, skip_if_false, operand)


def _when(test: int, operand: int, *then: bytes) -> bytes:
    block = b"".join(then)
    return _instruction(test, operand, skip_if_false=len(block) // 8) + block


def program() -> bytes:
    if not (machine := _MACHINES.get(platform.machine())):
        raise Inconclusive(f"the sandbox does not know the system calls of {platform.machine()}; nothing was run")
    allow = _instruction(_RETURN, _ALLOW)
    refuse, absent = (_instruction(_RETURN, _ERRNO | code) for code in (errno.EACCES, errno.ENOSYS))
    confined = [_when(_IF_EQUAL, family, allow) for family in (socket.AF_INET, socket.AF_INET6, _AF_NETLINK)]
    # One of a pair of datagram sockets can still send to any path.
    connected = [_when(_IF_EQUAL, kind, allow) for kind in (socket.SOCK_STREAM, socket.SOCK_SEQPACKET)]
    load_type = _instruction(_LOAD, _SECOND_ARGUMENT) + _instruction(_AND, 0xF)
    return b"".join(
        [
            _instruction(_LOAD, _ARCH),
            _instruction(_IF_EQUAL, machine.audit_arch, skip_if_true=1),
            absent,
            _instruction(_LOAD, _NUMBER),
            _when(_IF_AT_LEAST, _X32, absent),
            _when(_IF_EQUAL, _IO_URING_SETUP, absent),
            _when(_IF_EQUAL, machine.socket, _instruction(_LOAD, _FIRST_ARGUMENT), *confined, refuse),
            _when(_IF_EQUAL, machine.socketpair, load_type, *connected, refuse),
            allow,
        ]
    )
