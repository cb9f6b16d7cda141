"""One connection of the library's, which any number of threads share.

The library wants one thread at a time, so a lock guards every call. Of the threads that wait for a job, one leads: it
moves all the jobs along, sleeps on the socket without the lock, and wakes each of the others when its job has ended.

KeyboardInterrupt can strike between any two lines here, and above all just after a call into C. So whatever such a call
returns is stored by `list.extend`, which leaves no gap, and a job's state is read off those lists.
"""

from __future__ import annotations

import concurrent.futures
import contextlib
import ctypes
import os
import select
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from itertools import starmap
from typing import Any, TypeVar

from . import _library
from .errors import CancelledError, InvalidError

T = TypeVar("T")

# A thread that has the connection to itself waits this long inside the library, where data moves with no Python.
LIBRARY_WAIT_MS = 5

# A signal that comes just before a sleep does not end it, and Python acts on it only afterwards. So none is longer.
LONGEST_SLEEP_MS = 100


def call_off_main_thread(function: Callable[[], T]) -> T:
    """Only the main thread gets KeyboardInterrupt, so it must not block in a call that ignores signals."""
    if threading.current_thread() is not threading.main_thread():
        return function()
    future: Future[T] = Future()

    def call() -> None:
        try:
            future.set_result(function())
        except BaseException as error:
            future.set_exception(error)

    try:
        threading.Thread(target=call, name="rowpipe-call", daemon=True).start()
    except RuntimeError:  # no thread starts while the interpreter exits
        call()
    while not future.done():
        with contextlib.suppress(concurrent.futures.TimeoutError):
            future.exception(LONGEST_SLEEP_MS / 1000)
    return future.result()


class Job:
    """The state of one job, through which another thread can cancel it."""

    __slots__ = ("cancelled", "error", "expiry", "handle", "outcome", "spent", "woken")

    def __init__(self) -> None:
        self.handle: list[int | None] = []
        self.outcome: list[Any] = []
        self.error = _library.Error()
        self.cancelled = False
        self.spent = False  # a stream has written over its own input
        self.expiry: float | None = None
        self.woken: threading.Event | None = None  # while it waits behind the leader

    @property
    def in_flight(self) -> bool:
        return any(self.handle) and not self.outcome

    @property
    def has_expired(self) -> bool:
        return self.expiry is not None and self.expiry <= time.monotonic()

    def free_result(self) -> None:
        """Not left to __del__, which would swallow a KeyboardInterrupt."""
        if any(self.outcome):
            result, self.outcome[0] = self.outcome[0], None
            _library.result_free(result)


class Connection:
    def __init__(self, options: _library.ConnectOptions, served: set[Job]) -> None:
        """No call waits on a silent daemon after `close`, or while a job here or in `served` is cancelled or late."""
        self._handle: int | None = None
        self.served = served
        jobs: list[Job] = []
        self._closed = closed = threading.Event()
        self._should_stop = _library.ShouldStop(
            lambda _: closed.is_set() or any(job.cancelled or job.has_expired for job in (*served.copy(), *jobs))
        )
        self._options = options  # which owns the texts that the copy points to
        own = _library.ConnectOptions.from_buffer_copy(options)
        own.should_stop = self._should_stop
        self._lock = threading.Lock()
        self._jobs = jobs
        self._leader: Job | None = None
        self._contended = False  # two threads have run jobs at the same time
        self._closing = False
        self._buffers: set[int] = set()
        self._freed: list[tuple[int, int]] = []
        self._wakeup = os.eventfd(0, os.EFD_CLOEXEC | os.EFD_NONBLOCK)
        self._pid = os.getpid()
        call_off_main_thread(lambda: setattr(self, "_handle", _library.checked(_library.connect, own)))

    def __del__(self, close: Callable[[int], None] = os.close, getpid: Callable[[], int] = os.getpid) -> None:
        if hasattr(self, "_pid"):
            if self._pid == getpid():
                self._hang_up()
            close(self._wakeup)

    # ---- Calls that wait in the library ----

    def call(self, function: Any, *arguments: Any, then: Callable[[Any], T]) -> T:
        """Calls a function of the library's on this connection. `then` takes its answer, even after Ctrl-C."""

        def locked() -> T:
            try:
                with self._lock:
                    self._check_open()
                    self._unmap_freed()
                    return then(_library.checked(function, self._handle, *arguments))
            finally:
                self._after_call()

        return call_off_main_thread(locked)

    def _check_open(self) -> None:
        if self._closing:
            raise InvalidError("the pipe is closed")

    def _after_call(self) -> None:
        """Any call may end a job or change what to wait for, which the leader must learn."""
        if self._leader:
            os.eventfd_write(self._wakeup, 1)
        if self._freed or self._closing:
            self._clean_up()

    # ---- Shared memory ----

    def allocate(self, size: int, owner: Callable[[int], T]) -> T:
        def adopt(address: int) -> T:
            self._buffers.add(address)
            return owner(address)

        return self.call(_library.alloc, size, then=adopt)

    def free(self, address: int, size: int) -> None:
        """Never waits, since the garbage collector may call it in the midst of anything."""
        if self._pid == os.getpid():
            self._freed.append((address, size))
            self._after_call()
        else:
            libc.munmap(address, size)

    def release_gpu_memory(self) -> None:
        with self._lock:
            self._check_open()
            _library.release_gpu_memory(self._handle)
        self._after_call()

    def _clean_up(self) -> None:
        if not self._lock.locked():  # or else its holder will
            with self._lock:
                self._unmap_freed()
                if self._closing and not self._jobs:
                    self._hang_up()
            if self._leader:
                os.eventfd_write(self._wakeup, 1)

    def _unmap_freed(self) -> None:
        while self._freed:
            address, size = self._freed.pop()
            if address in self._buffers:
                self._buffers.remove(address)
                _library.unshare(self._handle, address)
            libc.munmap(address, size)

    # ---- Jobs ----

    def run(self, job: Job, *arguments: Any) -> _library.Result:
        """Takes rowpipe_submit's arguments. However it ends, the job has. The result is the job's to free."""
        if self._jobs:
            self._contended = True
        try:
            with self._lock:
                self._check_open()
                if job.cancelled:
                    raise CancelledError("the job was cancelled")
                self._jobs.append(job)
                job.handle.extend(starmap(_library.submit, [(self._handle, *arguments, job.error)]))
                if self._leader:
                    os.eventfd_write(self._wakeup, 1)
                elif not self._contended and job.handle[0] and _library.poll(job.handle[0], LIBRARY_WAIT_MS):
                    job.outcome.extend(map(_library.wait_for_ended, job.handle, [job.error]))
            if not job.outcome:
                self._await(job)
            self._leave(job)
        except BaseException:
            self._stop(job)
            raise
        if not any(job.outcome):
            raise job.error.exception()
        result: _library.Result = job.outcome[0].contents
        return result

    def cancel(self, job: Job) -> None:
        job.cancelled = True
        if job in self._jobs:
            with self._lock:
                if job.in_flight:
                    _library.cancel(job.handle[0])
            self._after_call()

    def _stop(self, job: Job) -> None:
        """Its memory is not the caller's again until it has ended, so no further Ctrl-C cuts this short."""
        while True:
            try:
                self.cancel(job)
                self._await(job)
                return self._leave(job)
            except KeyboardInterrupt:
                continue

    def _await(self, job: Job) -> None:
        while job.in_flight:
            with self._lock:
                if not job.in_flight:
                    return
                self._leader = self._leader or job
                if self._leader is job:
                    woken = None
                    _library.poll(job.handle[0], 0 if self._contended else LIBRARY_WAIT_MS)
                    self._reap()
                    if job.outcome:
                        return
                    interest = _library.interest(self._handle)
                else:
                    woken = job.woken = threading.Event()
            if woken:
                woken.wait(LONGEST_SLEEP_MS / 1000)
            else:
                self._sleep(interest)

    def _reap(self) -> None:
        for job in self._jobs.copy():
            if job.in_flight and _library.has_ended(job.handle[0]):
                job.outcome.extend(map(_library.wait_for_ended, job.handle, [job.error]))
            if job.woken and job.outcome:
                job.woken.set()

    def _sleep(self, interest: _library.Interest) -> None:
        watch = select.poll()
        watch.register(self._wakeup, select.POLLIN)
        if interest.descriptor >= 0:
            watch.register(interest.descriptor, interest.events)
        timeout_ms = interest.timeout_ms if 0 <= interest.timeout_ms < LONGEST_SLEEP_MS else LONGEST_SLEEP_MS
        if (self._wakeup, select.POLLIN) in watch.poll(timeout_ms):
            os.eventfd_read(self._wakeup)

    def _leave(self, job: Job) -> None:
        """Harmless to repeat, should it be interrupted."""
        if job not in self._jobs:
            return
        with self._lock:
            if self._leader is job:
                self._leader = None
            if not self._leader and len(self._jobs) > 1:
                self._reap()
                successor = next((other for other in self._jobs if other.in_flight), None)
                if successor and successor.woken:
                    successor.woken.set()
            self._jobs.remove(job)
        if self._freed or self._closing:
            self._clean_up()

    # ---- The end ----

    def close(self) -> None:
        """Cancels the jobs. The last thread with a job closes the socket."""
        self._closing = True
        self._closed.set()
        for job in self._jobs.copy():
            self.cancel(job)
        self._clean_up()

    def _hang_up(self, unshare: Any = _library.unshare, close: Any = _library.close) -> None:
        handle, self._handle = self._handle, None
        while self._buffers:
            unshare(handle, self._buffers.pop())
        close(handle)


libc = ctypes.CDLL(None)
libc.munmap.argtypes = ctypes.c_void_p, ctypes.c_size_t
libc.mmap.argtypes = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int, ctypes.c_int, ctypes.c_int, ctypes.c_long
libc.mmap.restype = ctypes.c_void_p
libc.mremap.argtypes = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_size_t, ctypes.c_int, ctypes.c_void_p
