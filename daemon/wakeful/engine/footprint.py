"""Gives freed memory back to the system."""

import ctypes


def give_back() -> None:
    """glibc keeps, for each thread, the most that it ever needed. Other C libraries lack this."""
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)
