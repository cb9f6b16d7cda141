"""Jobs that run while their caller does something else."""

from __future__ import annotations

import asyncio
import contextlib
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from . import _library
from ._connection import Job
from ._notes import find_caller, submitter
from ._request import Request
from ._session import Session
from .errors import CancelledError
from .result import JobFuture

# More jobs than this in flight would not keep a daemon any busier. The rest wait here, in order.
IN_FLIGHT = 16


class BackgroundJob(JobFuture):
    """It stays pending until its job has ended, since a running Future refuses to be cancelled."""

    def __init__(self, session: Session, request: Request, pending: set[BackgroundJob]) -> None:
        super().__init__()
        self._session, self._pending = session, pending
        self._unclaimed = [request]  # whoever pops it settles the future
        self._job, self._caller = Job(), find_caller()
        self.ended: Future[None] = Future()  # just before the callbacks, which may call the pipe
        self.ended.set_running_or_notify_cancel()
        self._was_cancelled = False
        # A callback written in Python could swallow a KeyboardInterrupt, since any thread may move this job along.
        request.progress = _library.Progress(self._told.__setitem__)
        pending.add(self)

    def work(self) -> None:
        if not (request := self._claim()):
            return
        token = submitter.set(self._caller)
        try:
            result, error = self._session.run(request, self._job), None
        except BaseException as failure:
            result, error = None, failure
        submitter.reset(token)  # the callbacks may run jobs of their own
        self._settle(result, error)

    def cancel(self) -> bool:
        """Waits for the job's end, so that its arrays are the caller's again. False if it finished first."""
        self.ask_to_cancel()
        self.ended.result()
        return self._was_cancelled and super().cancel()

    def ask_to_cancel(self) -> None:
        if self._claim():
            self._settle(None, CancelledError())
        elif not self.ended.done():
            self._session.connection.cancel(self._job)

    def _claim(self) -> Request | None:
        try:
            return self._unclaimed.pop()
        except IndexError:
            return None

    def _settle(self, result: Any, error: BaseException | None) -> None:
        self._was_cancelled = isinstance(error, CancelledError)
        self._pending.discard(self)
        self.ended.set_result(None)
        if self._was_cancelled:
            super().cancel()
        if not self.set_running_or_notify_cancel():
            return
        if error:
            self.set_exception(error)
        else:
            self.set_result(result)

    async def outcome(self) -> Any:
        """A cancelled task waits for its job's end too, but without holding up the loop."""
        ended = asyncio.wrap_future(self.ended)
        try:
            await asyncio.shield(ended)
        except asyncio.CancelledError:
            self.ask_to_cancel()
            while not ended.done():
                with contextlib.suppress(asyncio.CancelledError):
                    await asyncio.shield(ended)
            raise
        if self._was_cancelled:
            raise CancelledError("the job was cancelled")
        return self.result()


class Background:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._threads = ThreadPoolExecutor(IN_FLIGHT, "rowpipe-job")
        self._pending: set[BackgroundJob] = set()

    def submit(self, request: Request) -> BackgroundJob:
        future = BackgroundJob(self._session, request, self._pending)
        try:
            self._threads.submit(future.work)
        except BaseException:
            future.ask_to_cancel()
            raise
        return future

    def wait(self) -> None:
        for future in self._pending.copy():
            future.ended.result()

    def cancel(self) -> None:
        for future in self._pending.copy():
            future.ask_to_cancel()
        self.wait()
