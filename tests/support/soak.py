"""The traffic of the soak: clients that check every answer, beside clients that vanish or stall."""

import contextlib
import functools
import os
import random
import threading
import time
import traceback
from collections import Counter
from dataclasses import dataclass

import numpy as np

from support import cases, exchanges, wire
from support.accuracy import Expected
from support.library import Code, Connection, RowpipeError
from support.programs import TIMEOUT_S
from support.signals import fringes, noise

CHUNK_BYTES = 1 << 20
STALL_S = 4
SETTINGS = {"engine_pool": "16MiB", "engine_chunk": CHUNK_BYTES, "limits_stall": STALL_S}

LENGTH = 128
ROW_COUNTS = 1, 32, 33, 700, 5000  # the last takes three chunks
FULL_FRAME = noise((CHUNK_BYTES // (4 * LENGTH), LENGTH))
CROWD = 8  # of clients with a full frame each, which is more than the pool has room for


class Judge(Expected):
    """Remembers the last result that passed, so that the soak's time goes to the daemon and not to the reference."""

    _one_at_a_time = threading.Lock()  # the reference is patched while it runs
    _passed = None

    def check(self, data):
        if self._passed is None or not np.array_equal(data, self._passed):
            with self._one_at_a_time:
                super().check(data)
            self._passed = data.copy()


@dataclass(frozen=True)
class Case:
    chain: str
    array: np.ndarray
    axis: int
    operands: dict
    judge: Judge

    @classmethod
    def of(cls, chain, array, axis=-1, **operands):
        return cls(chain, array, axis, operands, Judge(chain, array, axis, **operands))

    @property
    def fits_in_place(self):
        return (self.judge.shape, self.judge.dtype) == (self.array.shape, self.array.dtype)


@functools.cache
def all_cases():
    """They have few lengths of transform, since a GPU plans each anew after every restart."""
    made = []
    for seed, rows in enumerate(ROW_COUNTS):
        values = noise((rows, LENGTH), seed=seed)
        made += [
            Case.of(cases.LINE_JOB, fringes(rows, LENGTH, seed=seed)),
            Case.of(cases.BAND_JOB, fringes(rows, LENGTH, "u1", seed).T.copy(), axis=0),
            Case.of("rfft | abs", noise((rows, 100), "i2", seed)),
            Case.of("add @each", values, each=noise((rows, LENGTH), seed=seed + 10)),
            Case.of("mul @all", values, all=noise((LENGTH,), seed=seed + 20)),
            Case.of("matmul @matrix", values, matrix=noise((LENGTH, 24), seed=seed + 30)),
            Case.of("map 2*x + col", noise((rows, 37), "f8", seed)),
            Case.of("stencil 1,2,1", values),
            Case.of("abs | total", values),
        ]
    return made


class Soak:
    """Each client is a method that takes one turn. `traffic` repeats them all, each on a thread."""

    def __init__(self, daemon):
        self.daemon, self.cases = daemon, all_cases()
        self.long_lived = Connection(daemon.address)  # lasts throughout, so that what a connection hoards shows too
        self._tally, self._failures, self._lock = Counter(), [], threading.Lock()
        self._ending = threading.Event()
        self._era = 0  # odd from a fault's signal until the daemon is ready again
        clients = self.stay, self.visit, self.visit, self.pipeline, self.count_statuses, self.vanish, self.stall
        self._clients = [(client, random.Random(seed)) for seed, client in enumerate(clients)]

    @property
    def tally(self):
        return dict(sorted(self._tally.items()))

    def _count(self, what):
        with self._lock:
            self._tally[what] += 1

    @contextlib.contextmanager
    def traffic(self):
        self._ending.clear()
        threads = [
            threading.Thread(target=self._repeat, args=each, name=each[0].__name__, daemon=True)
            for each in self._clients
        ]
        for thread in threads:
            thread.start()
        try:
            yield
        finally:
            self._ending.set()
            deadline = time.monotonic() + TIMEOUT_S
            for thread in threads:
                thread.join(max(0, deadline - time.monotonic()))
            self._failures += [f"{thread.name} never got its answer" for thread in threads if thread.is_alive()]
            assert not self._failures, "\n".join([*self._failures, str(self.tally), self.daemon.log()[-3000:]])

    def let_run(self, seconds):
        """Returns early if a client has failed."""
        self._ending.wait(max(0, seconds))

    def fault(self, signal):
        """Under traffic, since a fault needs a chunk to strike. Returns when the daemon is ready again."""
        lives = self.daemon.log().count("ready on")
        self._era += 1
        os.kill(self.daemon.pid, signal)
        deadline = time.monotonic() + TIMEOUT_S
        while self.daemon.log().count("ready on") == lives and not self._ending.wait(0.01):
            assert self.daemon.running and time.monotonic() < deadline, f"no restart:\n{self.daemon.log()[-3000:]}"
        self._era += 1

    def _repeat(self, client, rng):
        try:
            while not self._ending.is_set():
                with self._faults_excused():
                    client(rng)
        except BaseException:
            self._failures.append(traceback.format_exc())
            self._ending.set()

    @contextlib.contextmanager
    def _faults_excused(self):
        """Only a fault excuses a lost connection, and nothing excuses a wrong result."""
        era = self._era
        try:
            yield
        except (RowpipeError, ConnectionError, EOFError) as failure:
            code = getattr(failure, "code", Code.UNAVAILABLE)
            if code == Code.BUSY:
                self._count("turns refused as busy")
            elif code == Code.UNAVAILABLE and (era % 2 or era != self._era):
                self._count("turns cut short by a fault")
            else:
                raise

    def _address(self, rng):
        return rng.choice((self.daemon.address, self.daemon.tcp_address))

    # ---- Through the library ----

    def run_case(self, pipe, case, rng):
        ways = ["socket", "region"]
        operands = {
            name: cases.Sent(array, rng.choice(ways if name == "each" else [*ways, "kept"]))
            for name, array in case.operands.items()
        }
        cases.check(
            pipe,
            case.chain,
            case.array,
            case.axis,
            operands=operands,
            route=rng.choice(list(cases.ROUTES)),
            chunk_rows=rng.choice((0, 0, 100)),
            in_place=case.fits_in_place and rng.random() < 0.25,
            expected=case.judge,
        )
        self._count("right results")

    def stay(self, rng):
        self.run_case(self.long_lived, rng.choice(self.cases), rng)

    def visit(self, rng):
        with Connection(self._address(rng)) as pipe:
            self._count("visits")
            for case in rng.sample(self.cases, rng.randint(1, 6)):
                self.run_case(pipe, case, rng)

    def pipeline(self, rng):
        """Many jobs at once, of which some are cancelled."""
        with Connection(self._address(rng)) as pipe:
            chosen = rng.choices(self.cases, k=16)
            jobs = [pipe.submit(case.chain, case.array, case.axis, operands=case.operands) for case in chosen]
            jobs[0].poll(rng.randint(0, 3))
            cancelled = rng.sample(jobs, 4)
            for job in cancelled:
                job.cancel()
            for case, job in zip(chosen, jobs, strict=True):
                try:
                    case.judge.check(job.wait().data)
                    self._count("right results")
                except RowpipeError as failure:
                    if failure.code != Code.CANCELLED or job not in cancelled:
                        raise
                    self._count("cancelled jobs")

    # ---- By hand, where no retry hides anything ----

    def _greet(self, rng):
        client = wire.Peer(wire.dial(self._address(rng)))
        with contextlib.ExitStack() as unless_welcome:
            unless_welcome.enter_context(client)
            client.send(1, hello={"version": 1})
            assert self._receive(client)[0].HasField("welcome")
            unless_welcome.pop_all()
        return client

    @staticmethod
    def _receive(client):
        reply, payload = client.receive()
        if reply.HasField("status") and reply.status.retry:
            raise RowpipeError(reply.status.code, reply.status.message)
        return reply, payload

    def count_statuses(self, rng):
        """However a job ends, it has one status, and nothing after that."""
        fates = {id: rng.choice(("OK", "OK", "CANCELLED", "EXPIRED", "INVALID")) for id in range(2, 22)}
        rows, ended, results = noise((40, 16), seed=rng.randrange(8)), {}, {}
        with self._greet(rng) as client:
            for id, fate in fates.items():
                chain = "nonsense" if fate == "INVALID" else "abs"
                client.send(id, job=exchanges.job(rows.shape, chain, deadline_ms=5 if fate == "EXPIRED" else 0))
                exchanges.send_rows(client, id, 0, len(rows) if fate == "OK" else 7, rows)
                if fate == "CANCELLED":
                    client.send(id, cancel={})
            while len(ended) < len(fates):
                reply, payload = self._receive(client)
                assert reply.id not in ended, f"after its status: {reply}"
                results[reply.id] = results.get(reply.id, b"") + payload
                if reply.HasField("status"):
                    ended[reply.id] = wire.code_of(reply.status)
                    self._count("statuses counted by hand")
            client.send(99, report={})
            assert self._receive(client)[0].id == 99
        assert ended == fates, f"they ended as {ended}, not {fates}"
        assert all(results[id] == np.abs(rows).tobytes() for id, fate in fates.items() if fate == "OK")
        self.let_run(0.02)

    @staticmethod
    def _full_job(id):
        job = wire.Request(id=id, job=exchanges.job(FULL_FRAME.shape))
        data = wire.Request(id=id, data={"first": 0, "count": len(FULL_FRAME)})
        return wire.frame(job) + wire.frame(data, FULL_FRAME.tobytes())

    def vanish(self, rng):
        """At any byte of a job, or after the last, and perhaps with a region and a kept operand."""
        with self._greet(rng) as client:
            if client.socket.family.name == "AF_UNIX":
                descriptor, memory = wire.memfd(2 * FULL_FRAME.nbytes)
                with memory, open(descriptor, "rb"):
                    client.send(2, descriptors=[descriptor], share={"number": 7})
                assert wire.code_of(self._receive(client)[0].status) == "OK"
                source, target = (exchanges.place(at, FULL_FRAME.nbytes) for at in (0, FULL_FRAME.nbytes))
                client.send(3, job=exchanges.job(FULL_FRAME.shape, input_place=source, result_place=target))
            client.send(4, bytes(64), keep={"name": "left", "array": {"type": "TYPE_F32", "shape": [16]}})
            stream = self._full_job(5)
            client.socket.sendall(stream[: rng.choice((rng.randrange(100), rng.randrange(len(stream)), None))])
        self._count("clients that vanished")
        self.let_run(0.03)

    def stall(self, rng):
        """A crowd stops in mid-frame, or never reads, until it is evicted, is disconnected or leaves."""
        with contextlib.ExitStack() as crowd:
            for _ in range(rng.choice((1, 2, CROWD))):
                client = crowd.enter_context(self._greet(rng))
                client.socket.settimeout(0.05)
                with contextlib.suppress(TimeoutError):
                    client.socket.sendall(self._full_job(2)[: rng.choice((CHUNK_BYTES // 2, None))])
                self._count("clients that stalled")
            self.let_run(rng.uniform(0, 1.25 * STALL_S))
