"""Shared memory: regions that last as long as any array in them, and a pool that lends them to jobs."""

from __future__ import annotations

import ctypes
import math
import mmap
import os
import threading
import weakref
from typing import Any

import numpy as np

from ._arrays import Array, Copier, address_of, lies_in_order, native
from ._connection import Connection, libc
from .errors import BusyError, FailedError, LimitError

# A daemon allows a connection 64 regions by default, and most of those are left for Pipe.empty.
POOL_REGIONS = 16
POOL_BYTES = 512 << 20
SMALLEST_POOLED = 64 << 10  # less than this crosses the socket as quickly
LARGEST_POOLED = 256 << 20

MREMAP_MAYMOVE, MREMAP_FIXED = 1, 2
MAP_FAILED = ctypes.c_void_p(-1).value


class Region:
    def __init__(self, connection: Connection, address: int, size: int) -> None:
        self._connection = weakref.ref(connection)  # a result must not keep its connection open
        self.address, self.size = address, size
        self._bytes = ctypes.c_char * size
        self._loan: weakref.ref[Any] | None = None
        self.forked = False

    def __del__(self, unmap: Any = libc.munmap) -> None:
        if connection := self._connection():
            connection.free(self.address, self.size)
        else:
            unmap(self.address, self.size)

    @property
    def in_use(self) -> bool:
        return self._loan is not None and self._loan() is not None

    def lend(self, shape: tuple[int, ...], dtype: np.dtype[Any], fortran: bool) -> Array:
        """The region is in use, and lives, until the last view of this array has gone."""
        loan: Any = self._bytes.from_address(self.address)
        loan.region = self
        self._loan = weakref.ref(loan)
        return np.ndarray(shape, dtype, loan, 0, None, "F" if fortran else "C")

    def snapshot(self) -> int:
        """The address of a private copy, which the caller must unmap."""
        flags = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS
        copy: int = libc.mmap(None, self.size, mmap.PROT_READ | mmap.PROT_WRITE, flags, -1, 0)
        if copy == MAP_FAILED:
            raise MemoryError("no memory to copy a result for a forked child")
        ctypes.memmove(copy, self.address, self.size)
        return copy


def room_in(borrowed: Array) -> int:
    """The bytes that a job may take for an array that was just borrowed. Only with all of a region can the library
    take it back from a daemon that hangs."""
    region = getattr(borrowed.base, "region", None)
    return region.size if region else borrowed.nbytes


# A result is an ordinary array to its owner, so after a fork neither process may see the other's writes to it. The
# child gets a copy, which must be made before the fork, since afterwards the parent may write at once.
_pooled: set[weakref.ref[Region]] = set()
_snapshots: dict[int, dict[Region, int]] = {}  # by the thread that is forking


def _pooled_regions() -> list[Region]:
    return [region for reference in _pooled.copy() if (region := reference())]


def _before_fork() -> None:
    snapshots = _snapshots[threading.get_ident()] = {}
    for region in _pooled_regions():
        region.forked = True
        if region.in_use:
            snapshots[region] = region.snapshot()


def _in_parent() -> None:
    for region, copy in _snapshots.pop(threading.get_ident(), {}).items():
        libc.munmap(copy, region.size)


def _in_child() -> None:
    snapshots = _snapshots.get(threading.get_ident(), {})
    for region in _pooled_regions():
        if region in snapshots or region.in_use:  # another thread may have borrowed it at the last moment
            copy = snapshots.get(region) or region.snapshot()
            libc.mremap(copy, region.size, region.size, MREMAP_MAYMOVE | MREMAP_FIXED, region.address)
    _snapshots.clear()
    _pooled.clear()


os.register_at_fork(before=_before_fork, after_in_parent=_in_parent, after_in_child=_in_child)


class Memory:
    """The regions of one connection, and the staging of arrays in them."""

    def __init__(self, connection: Connection, local: bool) -> None:
        self._connection = connection
        self._local = local  # only a daemon on this machine can share memory
        self.copier = Copier()
        self._lock = threading.Lock()
        self._pool: list[Region] = []  # the least recently lent first
        self._regions: list[weakref.ref[Region]] = []

    def empty(self, shape: tuple[int, ...], dtype: np.dtype[Any], fortran: bool) -> Array:
        with self._lock:
            return self._allocate(math.prod(shape) * dtype.itemsize).lend(shape, dtype, fortran)

    def would_pool(self, size: int) -> bool:
        return self._local and SMALLEST_POOLED <= size <= LARGEST_POOLED

    def shares(self, array: Array) -> bool:
        address = address_of(array)
        for reference in self._regions:
            if (region := reference()) and 0 <= address - region.address < region.size:
                return True
        return False

    def borrow(self, shape: tuple[int, ...], dtype: np.dtype[Any], fortran: bool) -> Array:
        """An array from the pool, to which it returns by itself; or, if the pool cannot help, an ordinary one."""
        size = math.prod(shape) * dtype.itemsize
        if self.would_pool(size):
            with self._lock:
                # The library takes any buffer that is older than a fork to be shared with the child.
                self._pool = [region for region in self._pool if region.in_use or not region.forked]
                if region := self._take_idle(size) or self._grow(size):
                    self._pool.append(region)
                    return region.lend(shape, dtype, fortran)
        return np.empty(shape, dtype, "F" if fortran else "C")

    def takes_as_it_lies(self, array: Array, fortran: bool) -> bool:
        """A copy to or from shared memory is several times quicker than the socket."""
        return lies_in_order(array, fortran) and (not self.would_pool(array.nbytes) or self.shares(array))

    def stage(self, array: Array, fortran: bool) -> Array:
        """The array itself, or a copy that the library can take or that reaches the daemon sooner."""
        if self.takes_as_it_lies(array, fortran):
            return array
        staged = self.borrow(array.shape, native(array.dtype), fortran)
        if lies_in_order(array, fortran) and not self.shares(staged):
            return array
        self.copier.copy(staged, array)
        return staged

    def drop_pool(self) -> None:
        self._pool = []

    def _allocate(self, size: int) -> Region:
        size = max(size, 1)
        region = self._connection.allocate(size, lambda address: Region(self._connection, address, size))
        self._regions = [weakref.ref(region), *(other for other in self._regions if other())]
        return region

    def _take_idle(self, size: int) -> Region | None:
        for region in reversed(self._pool):
            if size <= region.size <= 2 * size and not region.forked and not region.in_use:
                self._pool.remove(region)
                return region
        return None

    def _grow(self, size: int) -> Region | None:
        # Rounded up by at most an eighth, so that arrays of nearly one size can take turns in it.
        unit = 1 << size.bit_length() - 4
        size = -(-size // unit) * unit
        while len(self._pool) >= POOL_REGIONS or size + sum(region.size for region in self._pool) > POOL_BYTES:
            idle = next((region for region in self._pool if not region.in_use), None)
            if not idle:
                return None
            self._pool.remove(idle)
            del idle
        try:
            region = self._allocate(size)
        except (LimitError, BusyError, FailedError):
            return None
        _pooled.add(weakref.ref(region, _pooled.discard))
        return region
