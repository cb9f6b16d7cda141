"""The line job over HTTP, from the real curl, beside the same job through one TCP connection.

The time is curl's own `time_total`, from before it connects to the result's last byte. That leaves out its start, and
with --data-binary its reading of the file, which it does first. With -T it reads the file as it sends.
"""

import http.server
import io
import subprocess
import threading
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import urlencode

import numpy as np

from bench.context import Context
from bench.figure import Figure
from bench.timing import Median, seconds
from bench.workload import FULL_ROWS, Job
from support.library import Connection
from support.programs import TIMEOUT_S, environment

WARM_UP_ROUNDS = 2


class Sink(http.server.BaseHTTPRequestHandler):
    """Reads the body into one small buffer and answers with nothing, which shows what curl itself takes."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self) -> None:
        room, left = bytearray(2**20), int(self.headers["Content-Length"])
        while left and (got := self.rfile.readinto(memoryview(room)[:left])):
            left -= got
        self.wfile.write(b"HTTP/1.1 204 No Content\r\n\r\n")

    def log_message(self, format: str, *arguments: object) -> None:
        pass


def curl(*arguments: str) -> tuple[float, bytes]:
    """The time in seconds, and the answer."""
    command = ["curl", "-q", "-sS", "--fail", "--noproxy", "*", "-w", "%{stderr}%{time_total}", *arguments]
    done = subprocess.run(command, capture_output=True, env=environment(LC_ALL="C"), timeout=TIMEOUT_S)
    if done.returncode:
        raise RuntimeError(done.stderr.decode())
    return float(done.stderr), done.stdout


def sink_ms(body: Path, rounds: int) -> float:
    with http.server.HTTPServer(("127.0.0.1", 0), Sink) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        times = [curl("--data-binary", f"@{body}", f"http://127.0.0.1:{server.server_port}")[0] for _ in range(rounds)]
        server.shutdown()
    return Median.of(1e3 * time for time in times)


def section(context: Context) -> Iterator[Figure]:
    workload = context.line_job
    body = context.folder / "matrix.npy"
    np.save(body, workload.input())
    rounds = 11 if context.rows == FULL_ROWS else 1

    with context.start_daemon("--listen", "http:127.0.0.1:0") as daemon, Connection(daemon.tcp_address) as pipe:
        query = urlencode({"chain": workload.expected.chain})
        url = f"{daemon.listening_on('http').replace(':', '://', 1)}/v1/run?{query}"

        def curl_s(*upload: str) -> float:
            time, answer = curl(*upload, url)
            workload.check(np.load(io.BytesIO(answer)))
            return time

        job = Job(pipe, workload, shared=False)
        times = [
            (curl_s("--data-binary", f"@{body}"), curl_s("-X", "POST", "-T", str(body)), seconds(job), seconds(job))
            for _ in range(WARM_UP_ROUNDS + rounds)
        ]
        job.check()
    # The first of the two jobs only warms what curl has left cold.
    whole, streamed, _, limit = (
        Median.of(1e3 * time for time in each) for each in zip(*times[WARM_UP_ROUNDS:], strict=True)
    )
    target = 1.5 if context.device == "cuda" else None
    notes = (
        f"That is time_total with --data-binary, which reads the file beforehand. With -T it is {streamed:.3g} ms.",
        f"To a server that drops the body, curl takes {sink_ms(body, rounds):.3g} ms.",
    )
    yield Figure("HTTP, from curl", daemon.device, whole, "ms", "one TCP connection", limit, target, notes=notes)
