"""The GPU and the CPU sharing a job, beside the bus and beside the GPU alone."""

from collections.abc import Iterator

from bench.context import Context
from bench.figure import Figure
from bench.shapes import same_bytes
from bench.workload import on_stack, shared_ms
from support.cases import BAND_JOB, LINE_JOB
from support.programs import Daemon


def section(context: Context) -> Iterator[Figure]:
    others = on_stack(BAND_JOB, context.rows), same_bytes(LINE_JOB, context.rows, 750), context.line_job.times(10)
    names = "the band job on the uint8 stack", "rows of 750", "ten times the rows"
    with Daemon("--device", "cuda,cpu") as both:
        time, limit = shared_ms(both, context.line_job), context.gpu_limits.get("pinned_copy_ms")
        yield Figure("GPU and CPU together", both.device, time, "ms", "one pinned copy of the matrix", limit, 0.8)
        for name, workload in zip(names, others, strict=True):
            time, alone = shared_ms(both, workload), shared_ms(context.daemon, workload)
            yield Figure(f"GPU and CPU together, {name}", both.device, time, "ms", "the GPU alone", alone, 1.0)
