"""The seccomp program that closes the ways out which namespaces leave open."""

import errno
import struct
from collections.abc import Collection
from socket import AF_INET, AF_INET6, AF_UNIX, SOCK_SEQPACKET, SOCK_STREAM

# Linux's numbers for x86-64, for 64-bit ARM and RISC-V, and for 32-bit ARM.
ARCHITECTURES = {0xC000003E: 0, 0xC00000B7: 1, 0xC00000F3: 1, 0x40000028: 2}
SOCKET, SOCKETPAIR, PRCTL = (41, 198, 281), (53, 199, 288), (157, 167, 172)
MISSING = {
    # The kernel's keyrings are shared with the daemon's login session.
    "add_key": (248, 217, 309),
    "request_key": (249, 218, 310),
    "keyctl": (250, 219, 311),
    # It makes sockets without the call that is filtered here.
    "io_uring_setup": (425, 425, 425),
    # Their memory is counted against no process.
    "memfd_create": (319, 279, 385),
    "shmget": (29, 194, 307),
    "msgget": (68, 186, 303),
}
AF_NETLINK, PR_SET_PDEATHSIG, FIRST_X32_CALL = 16, 1, 0x40000000
LOAD, AND, IF_EQUAL, IF_AT_LEAST, RETURN = 0x20, 0x54, 0x15, 0x35, 0x06
NUMBER, ARCHITECTURE, FIRST_ARGUMENT, SECOND_ARGUMENT = 0, 4, 16, 24
ALLOW, FAIL_WITH = 0x7FFF0000, 0x00050000


def program(with_unix_sockets: bool) -> bytes:
    """A read-only mount does not stop a connection to a socket that lies on it."""
    families = [AF_INET, AF_INET6, AF_NETLINK]
    if with_unix_sockets:
        families.append(AF_UNIX)
    steps = [_step(LOAD, ARCHITECTURE)]
    for architecture, at in ARCHITECTURES.items():
        calls = [_step(LOAD, NUMBER), *_when(FIRST_X32_CALL, _fail(errno.ENOSYS), IF_AT_LEAST)]
        for numbers in MISSING.values():
            calls += _when(numbers[at], _fail(errno.ENOSYS))
        calls += _when(SOCKET[at], [_step(LOAD, FIRST_ARGUMENT), *_only(families)])
        if not with_unix_sockets:  # one of a pair of datagram sockets can send to any address
            kind = [_step(LOAD, SECOND_ARGUMENT), _step(AND, 0xF)]
            calls += _when(SOCKETPAIR[at], [*kind, *_only([SOCK_STREAM, SOCK_SEQPACKET])])
        # Ignored, so that nothing can take back the order to die with the daemon.
        option = [_step(LOAD, FIRST_ARGUMENT), *_when(PR_SET_PDEATHSIG, _fail(0))]
        calls += _when(PRCTL[at], option)
        steps += _when(architecture, [*calls, _step(RETURN, ALLOW)])
    return b"".join([*steps, *_fail(errno.ENOSYS)])


def _step(code: int, value: int, skip_unless: int = 0) -> bytes:
    return struct.pack("HBBI", code, 0, skip_unless, value)


def _when(value: int, steps: list[bytes], test: int = IF_EQUAL) -> list[bytes]:
    return [_step(test, value, len(steps)), *steps]


def _fail(code: int) -> list[bytes]:
    return [_step(RETURN, FAIL_WITH | code)]


def _only(values: Collection[int]) -> list[bytes]:
    allowed = [step for value in values for step in _when(value, [_step(RETURN, ALLOW)])]
    return [*allowed, *_fail(errno.EACCES)]
