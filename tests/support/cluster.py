"""Dask's workers, each in its own process. They are forked from one that has imported Dask, which takes seconds."""

import asyncio
import contextlib
import multiprocessing
import os


def _work(scheduler, name, folder, variables):
    import dask
    from distributed import Worker

    async def serve():
        local = {"host": "127.0.0.1", "dashboard": False, "dashboard_address": "127.0.0.1:0"}
        async with Worker(scheduler, name=name, nthreads=2, local_directory=folder, **local) as worker:
            # By default it keeps calling a dead peer for 30 s.
            dask.config.set({"distributed.comm.timeouts.connect": "1s"})
            await worker.finished()

    os.environ.pop("ROWPIPE_ADDRESS", None)
    os.environ.update(variables)
    asyncio.run(serve())


@contextlib.contextmanager
def worker(scheduler, name, folder, **variables):
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["distributed", "rowpipe.dask"])
    process = context.Process(target=_work, args=(scheduler, name, str(folder), variables))
    process.start()
    try:
        yield process
    finally:
        process.kill()
        process.join()
