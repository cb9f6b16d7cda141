"""The measurements. Each section yields a figure only after checking its result."""

from collections.abc import Callable, Iterator
from dataclasses import asdict, replace

from bench import (
    bare_socket,
    cpu,
    cpu_ct,
    cpu_fit,
    ct,
    curl,
    files,
    fits,
    folders,
    hologram,
    large_files,
    large_rows,
    live,
    one_pass,
    overlap,
    planes,
    python,
    render,
    resident,
    service,
    shapes,
    sizes,
    small,
    steps,
    stripes,
    together,
    turns,
)
from bench.chains import CHAINS, time_chains
from bench.context import Context
from bench.figure import Figure
from bench.peers import RESIDENT
from bench.timing import medians_ms
from bench.workload import HEIGHT_JOB, Job, checked_ms, in_shared_memory, on_stack, shared_ms
from support.cases import BAND_JOB
from support.library import Connection
from support.programs import Daemon

GROWTH = 10


def shared(context: Context) -> Iterator[Figure]:
    device, time = context.daemon.device, shared_ms(context.daemon, context.line_job)
    limit = context.gpu_limits.get("pinned_copy_ms")
    peers = {way: time for way, time in context.gpu_peers.items() if not way.endswith(RESIDENT)}
    peers |= context.peers("cpu", "numpy")
    yield Figure("Shared memory", device, time, "ms", "one pinned copy of the matrix", limit, 1.1, peers)


def stack(context: Context) -> Iterator[Figure]:
    limit = context.gpu_limits.get("pinned_copy_u8_ms") if context.device == "cuda" else None
    for title, chain, target in (("The band job", BAND_JOB, 1.25), ("burst", HEIGHT_JOB, 2.0)):
        workload = on_stack(chain, context.rows)
        device, time = context.daemon.device, shared_ms(context.daemon, workload)
        name = f"{title} on {workload.name}, uint8 along axis 0"
        yield Figure(name, device, time, "ms", "one pinned copy of its bytes", limit, target if limit else None)


def sockets(context: Context) -> Iterator[Figure]:
    target = 1.3 if context.device == "cuda" else None  # a CPU that computes has less time for copying
    daemon = context.daemon
    for name, address in (("Unix", daemon.address), ("TCP", daemon.tcp_address)):
        with Connection(address) as pipe:
            job = Job(pipe, context.line_job, shared=False)
            with bare_socket.exchange(name.lower(), job.input.data.cast("B"), job.result.nbytes) as round_trip:
                time, limit = medians_ms(job, round_trip)
            job.check()
        yield Figure(f"One {name} connection", daemon.device, time, "ms", "a bare socket", limit, target)


def kernel(context: Context) -> Iterator[Figure]:
    limits = context.gpu_limits
    if "fused_us" not in limits:
        return  # why has been reported
    peers = {"cuFFT's transform alone": limits["cufft_us"]}
    peers |= {way: 1e3 * time for way, time in context.gpu_peers.items() if way.endswith(RESIDENT)}
    name, limit_name = "The fused kernel on resident data", "reading the matrix once"
    yield Figure(name, limits["device"], limits["fused_us"], "us", limit_name, limits["read_once_us"], 1.75, peers)


def overlapping(context: Context) -> Iterator[Figure]:
    trace = context.folder / "trace.json"
    device, _ = in_shared_memory(context.start_daemon("--trace", trace), context.line_job)
    events = overlap.last_job(trace)
    name = "Compute and download time that lies under another chunk's upload"
    notes, data = tuple(overlap.timeline(events)), {"events": [asdict(event) for event in events]}
    yield Figure(name, device, 100 * overlap.hidden_share(events), "%", notes=notes, data=data)


def peak_mib(daemon: Daemon, pipe: Connection, job: Job) -> float:
    """The daemon's resident memory, watched all through one run."""
    running = pipe.submit(job.workload.expected.chain, job.input, out=job.result)
    sizes = [daemon.memory_bytes()]
    while not running.poll(2):
        sizes.append(daemon.memory_bytes())
    running.wait()
    return max(*sizes, daemon.memory_bytes()) / 2**20


def scaling(context: Context) -> Iterator[Figure]:
    workloads = context.line_job, context.line_job.times(GROWTH)
    fewer = f"{context.rows:,} rows"
    with context.start_daemon() as daemon:
        # The socket comes first: the pages of a region are the client's, but count as the daemon's too.
        with Connection(daemon.address) as pipe:
            small, large = (Job(pipe, workload, shared=False) for workload in workloads)
            checked_ms(small)
            small_mib = peak_mib(daemon, pipe, small)
            small_ms, large_ms = checked_ms(small, large)
            large_mib = peak_mib(daemon, pipe, large)
        yield Figure("Ten times the rows, through a socket", daemon.device, large_ms, "ms", fewer, small_ms, 11)
        yield Figure("The daemon's memory meanwhile", daemon.device, large_mib, "MiB", fewer, small_mib, 1.01)
        with Connection(daemon.address) as pipe:
            small_ms, large_ms = checked_ms(*(Job(pipe, workload, shared=True) for workload in workloads))
        yield Figure("Ten times the rows, in shared memory", daemon.device, large_ms, "ms", fewer, small_ms, 11)


def chains(context: Context) -> Iterator[Figure]:
    figures = time_chains(context, context.start_daemon(), CHAINS)
    limit = context.gpu_limits.get("both_ways_ms")
    for figure in (figure for name, figure in figures.items() if name != "line750"):  # which is one of the family
        yield replace(figure, limit_name="copying both ways at once", limit=limit, target=1.3)
    for name, time in context.chain_peer("cupy", figures).items():
        yield replace(figures[name], limit_name="CuPy, pinned, host to host", limit=time, target=1.0)


SECTIONS: dict[str, Callable[[Context], Iterator[Figure]]] = {
    "shared": shared,
    "stack": stack,
    "family": shapes.family,
    "first": shapes.first,
    "together": together.section,
    "small": small.section,
    "sockets": sockets,
    "stripes": stripes.section,
    "python": python.section,
    "resident": resident.section,
    "one-pass": one_pass.section,
    "kernel": kernel,
    "overlap": overlapping,
    "scaling": scaling,
    "chains": chains,
    "steps": steps.section,
    "long-row": steps.long_row,
    "planes": planes.section,
    "hologram": hologram.section,
    "ct": ct.section,
    "fits": fits.section,
    "render": render.section,
    "cpu": cpu.line,
    "cpu-burst": cpu.burst,
    "cpu-threads": cpu.threads,
    "cpu-rfft": cpu.transforms,
    "cpu-chains": cpu.chains,
    "cpu-ct": cpu_ct.section,
    "cpu-fit": cpu_fit.section,
    "http": curl.section,
    "files": files.section,
    "large-files": large_files.section,
    "folders": folders.section,
    "large-rows": large_rows.section,
    "live": live.section,
    "recording": live.recording,
    "crowd": service.crowd,
    "stalled": service.stalled,
    "fairness": service.fairness,
    "turns": turns.section,
    "recovery": service.recovery,
    "overload": service.overload,
    "sizes": sizes.section,
}
GPU_ONLY = {
    "shared",
    "together",
    "resident",
    "one-pass",
    "kernel",
    "overlap",
    "chains",
    "hologram",
    "ct",
    "fits",
    "fairness",
    "recovery",
}
FOR_TWO_CORES = {
    "cpu",
    "cpu-burst",
    "cpu-rfft",
    "cpu-chains",
    "cpu-ct",
    "cpu-fit",
    "files",
    "recording",
}  # their targets are not for a GPU's host
FOR_A_GPU = {"large-files"}  # it needs gigabytes of memory and disk, and has no target elsewhere
