"""Tunes the C allocator for a process that lives long and now and then handles a huge text."""

import ctypes
import platform

from plangate.common.limits import MIB

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # from glibc's malloc.h


def return_freed_buffers() -> None:
    """Makes glibc give a large buffer back to the system as soon as it is freed.

    By default it raises these thresholds to fit the largest buffer so far. Each thread's arena then keeps the memory
    of the huge texts that passed through it.
    """
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_THRESHOLD, 2 * MIB)
        mallopt(_M_TRIM_THRESHOLD, 4 * MIB)
