"""The daemon's side of docs/wire.md, against a client that speaks it by hand, well and badly."""

import contextlib
import os
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from support.exchanges import (
    ROWS,
    check_works,
    expect_farewell,
    expect_rows,
    expect_status,
    job,
    place,
    send_rows,
    share,
    wait_until,
    wait_until_all_is_back,
)
from support.wire import PREFIX, Peer, Request, code_of, dial, frame, greet, memfd

pytestmark = pytest.mark.engine


@pytest.fixture(scope="module", autouse=True)
def healthy_neighbour(daemon):
    """Whatever these clients do to the shared daemon, another goes on getting right answers from it."""
    done = threading.Event()

    def keep_checking():
        with greet(daemon.address) as client:
            while not done.wait(0.002):
                check_works(client)

    with ThreadPoolExecutor() as pool:
        checking = pool.submit(keep_checking)
        yield
        done.set()
        checking.result()


@pytest.fixture(params=["address", "tcp_address"])
def address(request, daemon):
    return getattr(daemon, request.param)


class TestJobs:
    def test_each_result_leaves_before_the_next_rows_come(self, address):
        with greet(address) as client:
            client.send(2, job=job(chunk_rows=16))
            accepted = client.expect(2, "acceptance")
            assert (accepted.chunk_rows, tuple(accepted.result.array.shape)) == (16, ROWS.shape)
            for first, count in [(0, 16), (16, 1), (17, 16), (33, 7)]:
                send_rows(client, 2, first, count)
                expect_rows(client, 2, first, count)
            status = expect_status(client, 2, "OK")
            assert status.timings.chunks == 4
            assert status.timings.total_ns > status.timings.compute_ns > 0
            assert status.device.startswith("cpu")

    def test_many_jobs_share_a_connection(self, client):
        ids = range(2, 202)
        for id in ids:
            client.send(id, job=job())
        for first in (0, 20):
            for id in reversed(ids):
                send_rows(client, id, first, 20, ROWS * id)
        results = dict.fromkeys(ids, b"")
        while results:
            reply, payload = client.receive()
            results[reply.id] += payload
            if reply.HasField("status"):
                assert code_of(reply.status) == "OK"
                assert results.pop(reply.id) == np.abs(ROWS * reply.id).tobytes()

    def test_a_range_of_frame_major_rows_travels_as_blocks(self, client):
        stack = np.arange(3 * 4 * 5, dtype="f4").reshape(3, 4, 5)

        def blocks(array):
            return array[0, :, 3:].tobytes() + array[1].tobytes() + array[2, :, :1].tobytes()

        client.send(2, job=job(stack.shape, "slice 1:3", axis=1, rows={"first": 3, "count": 8}))
        client.send(2, blocks(stack), data={"first": 3, "count": 8})
        assert tuple(client.expect(2, "acceptance").result.array.shape) == (3, 2, 5)
        assert client.receive()[1] == blocks(stack[:, 1:3])
        expect_status(client, 2, "OK")

    def test_row_numbers_have_64_bits(self, client):
        first = 2**40 + 3
        client.send(2, job=job((2**41, 16), rows={"first": first, "count": 40}))
        client.send(2, ROWS.tobytes(), data={"first": first, "count": 40})
        client.expect(2, "acceptance")
        reply, payload = client.receive()
        assert (reply.result.first, payload) == (first, np.abs(ROWS).tobytes())

    def test_one_byte_at_a_time_will_do(self, address):
        with Peer(dial(address)) as client:
            stream = frame(Request(id=1, hello={"version": 1})) + frame(Request(id=2, job=job((2, 16))))
            for byte in stream + frame(Request(id=2, data={"count": 2}), ROWS[:2].tobytes()):
                client.socket.sendall(bytes([byte]))
                time.sleep(0.0002)
            client.expect(1, "welcome")
            client.expect(2, "acceptance")
            expect_rows(client, 2, 0, 2)

    def test_a_half_closed_client_gets_what_it_sent_in_full(self, address):
        with greet(address) as client:
            client.send(2, job=job())
            client.expect(2, "acceptance")
            client.send(3, job=job())
            client.expect(3, "acceptance")
            send_rows(client, 2, 0, 40)
            client.socket.shutdown(socket.SHUT_WR)
            replies = [client.receive() for _ in range(3)]
            assert {r.id: code_of(r.status) for r, _ in replies if r.HasField("status")} == {2: "OK", 3: "PROTOCOL"}
            assert b"".join(payload for _, payload in replies) == np.abs(ROWS).tobytes()
            with pytest.raises(EOFError):
                client.receive()

    def test_a_cancelled_job_ends_and_its_late_rows_are_discarded(self, client):
        client.send(2, job=job())
        client.send(2, cancel={})
        send_rows(client, 2, 0, 40)
        client.send(2, cancel={})
        client.expect(2, "acceptance")
        expect_status(client, 2, "CANCELLED")
        check_works(client)

    def test_a_newer_client_is_told_the_version_to_speak(self, daemon):
        with Peer(dial(daemon.address)) as client:
            client.send(1, hello={"version": 99})
            assert client.expect(1, "welcome").version == 2


class TestMistakesThatCostAJob:
    @pytest.mark.parametrize(
        ("bad", "code", "cause"),
        [
            (job(chain="nope"), "INVALID", "no operation"),
            ({"chain": "dc"}, "INVALID", "does not give its input's type"),
            (job((1,) * 9), "LIMIT", "limits.dimensions is 8"),
            (job((2**40, 2**40)), "LIMIT", "63 bits"),
            (job((0, 2**40, 2**40, 4)), "LIMIT", "63 bits"),
            (job((2**58, 2), "rfft n=64"), "LIMIT", "63 bits"),
            (job((1, 2**60)), "LIMIT", "engine.overflow allows"),
            (job(rows={"first": 39, "count": 2}), "INVALID", "pass the array's 40 rows"),
            (job(rows={"first": 2, "count": 2**64 - 1}), "INVALID", "pass the array's 40 rows"),
            (job(input_place=place(0)), "INVALID", "region 7 is not shared"),
        ],
    )
    def test_a_refused_job_s_payload_is_discarded(self, client, bad, code, cause):
        client.send(2, job=bad)
        send_rows(client, 2, 0, 40)
        expect_status(client, 2, code, cause)
        check_works(client)

    @pytest.mark.parametrize(
        ("first", "count", "size", "cause"),
        [
            (1, 4, 256, "starts at row 1, but row 0 is next"),
            (0, 0, 0, "has 0 rows, but may have 1 to 8"),
            (0, 9, 576, "has 9 rows, but may have 1 to 8"),
            (0, 2**58 + 4, 256, "but may have 1 to 8"),
            (0, 4, 255, "has 255 bytes, but its 4 rows take 256"),
            (0, 4, 300_000, "has 300000 bytes"),
        ],
    )
    def test_a_wrong_data_frame(self, client, first, count, size, cause):
        client.send(2, job=job(chunk_rows=8))
        client.send(2, bytes(size), data={"first": first, "count": count})
        client.expect(2, "acceptance")
        expect_status(client, 2, "PROTOCOL", cause)
        check_works(client)

    def test_text_that_is_not_utf8_comes_back_as_valid_text(self, client):
        client.socket.sendall(
            frame(Request(id=2, job=job(chain="XXXX")).SerializeToString().replace(b"XXXX", b"\xff\xfeab"))
        )
        expect_status(client, 2, "INVALID", r'no operation "\xff\xfeab"')

    def test_a_job_past_the_limit_is_told_to_try_again(self, start_daemon):
        with greet(start_daemon(limits_jobs=2).address) as client:
            for id in (2, 3, 4):
                client.send(id, job=job())
            client.expect(2, "acceptance")
            client.expect(3, "acceptance")
            expect_status(client, 4, "BUSY", "limits.jobs is 2")


class TestMistakesThatCostTheConnection:
    @pytest.mark.parametrize(
        ("garbage", "code", "cause"),
        [
            (b"GET / HTTP/1.1\r\n\r\n", "PROTOCOL", "not rowpipe's wire"),
            (frame(b"\xff" * 20), "PROTOCOL", "not a valid Request"),
            (PREFIX.pack(b"RPIP", 2**32 - 1, 0), "LIMIT", "limits.message is 65536"),
            (frame(Request(id=2, report={}).SerializeToString() + b"\xa0\x06\x01"), "PROTOCOL", "no field 100"),
            (frame(Request(id=2, job=job(precision=9))), "PROTOCOL", "Job.precision has no value 9"),
            (frame(Request(report={})), "PROTOCOL", "id must not be 0"),
            (frame(Request(id=2, report={}), b"x"), "PROTOCOL", "only a data frame"),
        ],
    )
    def test_garbage(self, address, client, garbage, code, cause):
        with greet(address) as clumsy:
            clumsy.socket.sendall(garbage)
            expect_farewell(clumsy, code, cause)
        check_works(client)

    @pytest.mark.parametrize(("first", "cause"), [({"report": {}}, "must be a hello"), ({"hello": {}}, "no version 0")])
    def test_no_proper_hello(self, address, first, cause):
        with Peer(dial(address)) as clumsy:
            clumsy.send(1, **first)
            expect_farewell(clumsy, "PROTOCOL", cause)

    def test_an_id_that_is_still_open(self, client):
        client.send(2, job=job())
        client.send(2, job=job())
        client.expect(2, "acceptance")
        expect_status(client, 2, "PROTOCOL")
        expect_farewell(client, "PROTOCOL", "id 2 is that of a job still open")

    def test_a_connection_past_the_limit(self, start_daemon):
        daemon = start_daemon(limits_connections=2)
        with greet(daemon.address) as first, greet(daemon.address), Peer(dial(daemon.address)) as third:
            expect_farewell(third, "BUSY", "limits.connections is 2")
            check_works(first)

    def test_damaged_streams_leave_nothing_behind(self, start_daemon):
        daemon = start_daemon(daemon_log_level="info")
        stream = frame(Request(id=2, job=job(chain="dc | rfft n=32 | slice 1:9 | phasefit", chunk_rows=2)))
        stream += b"".join(frame(Request(id=2, data={"first": r, "count": 1}), ROWS[r].tobytes()) for r in range(3))
        random = np.random.default_rng(2)
        for _ in range(300):
            damaged = np.frombuffer(stream, "u1").copy()
            damaged[random.integers(len(damaged), size=2)] = random.integers(256, size=2)
            with greet(daemon.address) as clumsy:
                clumsy.socket.sendall(damaged.tobytes())
        wait_until_all_is_back(daemon)
        with greet(daemon.address) as client:
            check_works(client)


class TestClientsThatFallBehind:
    BIG = np.random.default_rng(3).normal(size=(4096, 16)).astype("f4")

    def flood(self, client):
        """Sends without reading until the daemon stops taking bytes. Returns how many went, and the rest of a frame."""
        client.send(2, job=job((2**30, 16)))
        client.socket.settimeout(0.5)
        for count in range(4096):
            rest = frame(Request(id=2, data={"first": count * 4096, "count": 4096}), self.BIG.tobytes())
            try:
                while rest:
                    rest = rest[client.socket.send(rest) :]
            except TimeoutError:
                client.socket.settimeout(30)
                return count, rest
        pytest.fail("the daemon took a gigabyte from a client that never read")

    @pytest.mark.parametrize("which", ["address", "tcp_address"])
    def test_one_that_never_reads_holds_its_share_and_no_more(self, start_daemon, which):
        daemon = start_daemon(engine_pool="16MiB")
        with greet(getattr(daemon, which)) as deaf, greet(daemon.address) as healthy:
            self.flood(deaf)
            assert wait_until(daemon, lambda report: report.pool_used_bytes).pool_used_bytes <= 2 * 2**20
            check_works(healthy)
        wait_until_all_is_back(daemon)  # the hang-up is seen although reading has stopped

    def test_reading_resumes_when_the_client_does(self, start_daemon):
        with greet(start_daemon(engine_pool="16MiB").address) as client:
            count, rest = self.flood(client)
            client.expect(2, "acceptance")
            for index in range(count + 1):
                if index == count:
                    client.socket.sendall(rest)
                reply, payload = client.receive()
                assert (reply.result.first, payload) == (index * 4096, np.abs(self.BIG).tobytes())

    def test_unread_replies_stop_the_reading_of_requests(self, client):
        requests = frame(Request(id=2, catalogue={})) * 1000
        client.socket.settimeout(0.5)
        with pytest.raises(TimeoutError):
            for _ in range(200):
                client.socket.sendall(requests)

    @pytest.mark.parametrize("which", ["address", "tcp_address"])
    def test_one_that_dies_at_any_point_leaves_nothing_behind(self, start_daemon, which):
        daemon = start_daemon()
        stream = frame(Request(id=1, hello={"version": 1})) + frame(Request(id=2, job=job((8192, 16), "rfft")))
        for first in (0, 4096):
            stream += frame(Request(id=2, data={"first": first, "count": 4096}), self.BIG.tobytes())
        for cut in [*range(0, 100, 3), *range(100, len(stream), 20011), len(stream)]:
            with dial(getattr(daemon, which)) as dying:
                dying.sendall(stream[:cut])
        with greet(getattr(daemon, which)) as client:
            check_works(client)
        wait_until_all_is_back(daemon)

    def test_one_that_stalls_is_let_go_but_an_idle_one_is_not(self, start_daemon):
        daemon = start_daemon(limits_stall=0.5, limits_hello=0.5)
        with greet(daemon.address) as idle, greet(daemon.address) as stalled, Peer(dial(daemon.address)) as mute:
            stalled.send(2, job=job())
            stalled.socket.sendall(frame(Request(id=2, data={"count": 40}), ROWS.tobytes())[:-1])
            stalled.expect(2, "acceptance")
            expect_status(stalled, 2, "UNAVAILABLE", "limits.stall is 0.5 s")
            expect_farewell(stalled, "UNAVAILABLE", "limits.stall")
            expect_farewell(mute, "UNAVAILABLE", "limits.hello is 0.5 s")
            check_works(idle)

    @pytest.mark.parametrize("chain", ["abs", "no_such_step"])
    def test_leave_to_pause_ends_with_the_job(self, start_daemon, chain):
        with greet(start_daemon(limits_stall=0.05).address, version=2) as client:
            client.send(2, job=job(chain=chain, explain=True, may_pause=True))
            while client.receive()[0].WhichOneof("kind") != "status":
                pass
            client.socket.sendall(frame(Request(id=3, job=job()))[:-1])
            expect_farewell(client, "UNAVAILABLE", "limits.stall")

    @pytest.mark.large  # ThreadSanitizer makes it a hundred times slower
    def test_one_that_waits_for_a_slow_result_has_not_stalled(self, start_daemon):
        with greet(start_daemon(limits_stall=0.02).address) as client:
            slow = frame(Request(id=2, job=job((2, 1), "escape c=0 limit=20000000")))
            client.socket.sendall(slow + frame(Request(id=2, data={"count": 1}), bytes(4)))
            client.expect(2, "acceptance")
            client.expect(2, "result")

    def test_small_jobs_find_room_when_the_reserve_is_full(self, start_daemon):
        daemon = start_daemon(engine_pool="2MiB")  # a reserve of 128 of the smallest slots
        with contextlib.ExitStack() as stack:
            for _ in range(128):
                stalled = stack.enter_context(greet(daemon.address))
                stalled.send(2, job=job())
                stalled.socket.sendall(frame(Request(id=2, data={"count": 1}), ROWS[0].tobytes())[:-1])
            wait_until(daemon, lambda report: report.pool_used_bytes == 2**19)
            with greet(daemon.address) as client:
                client.socket.settimeout(20)  # less than limits.stall, which would make room
                client.send(2, job=job((1, 16)))
                send_rows(client, 2, 0, 1)
                client.expect(2, "acceptance")
                expect_rows(client, 2, 0, 1)

    def test_slots_go_round_when_the_pool_is_short_and_small_jobs_pass(self, start_daemon):
        daemon = start_daemon(engine_pool="4MiB")  # room for six of these frames
        whole = frame(Request(id=2, data={"count": 4096}), self.BIG.tobytes())
        clients = [greet(daemon.address) for _ in range(10)]
        for index, client in enumerate(clients):
            client.send(2, job=job(self.BIG.shape))
            client.socket.sendall(whole[:1000])
            client.expect(2, "acceptance")
            full = min(index + 1, 6)
            wait_until(daemon, lambda report, full=full: report.pool_used_bytes == full * 2**19)
        with greet(daemon.address) as small:
            check_works(small)
        clients.pop(7).socket.close()  # while it waits for room
        for client in clients:
            with client:
                client.socket.sendall(whole[1000:])
                expect_rows(client, 2, 0, 4096, self.BIG)
        wait_until_all_is_back(daemon)


class TestRegions:
    def test_a_range_of_rows_touches_those_rows_alone(self, client):
        memory = np.frombuffer(share(client, 7, 2 * ROWS.nbytes), "f4").reshape(2, *ROWS.shape)
        memory[0], memory[1] = ROWS, -1
        places = {"input_place": place(0), "result_place": place(ROWS.nbytes)}
        client.send(2, job=job(rows={"first": 5, "count": 30}, chunk_rows=1, **places))
        client.expect(2, "acceptance")
        assert expect_status(client, 2, "OK").timings.chunks == 30
        assert np.array_equal(memory[1, 5:35], np.abs(ROWS[5:35]))
        assert (memory[1, :5] == -1).all() and (memory[1, 35:] == -1).all()

    def test_a_region_outlives_its_release_in_mid_job(self, start_daemon):
        daemon = start_daemon()
        with greet(daemon.address) as client:
            memory = share(client, 7, ROWS.nbytes)
            client.send(2, job=job(result_place=place(0)))
            client.send(3, unshare={"number": 7})
            client.expect(2, "acceptance")
            expect_status(client, 3, "OK")
            send_rows(client, 2, 0, 40)
            reply, payload = client.receive()
            assert (reply.result.count, payload) == (40, b"")
            expect_status(client, 2, "OK")
            assert memory[:] == np.abs(ROWS).tobytes()
            wait_until(daemon, lambda report: report.region_bytes == 0)

    def test_a_client_may_die_with_chunks_on_the_device(self, start_daemon):
        daemon = start_daemon(engine_chunk="64KiB")
        for result_place in ({"result_place": place(2**24, 2**24)}, {}):
            with greet(daemon.address) as dying:
                share(dying, 7, 2**25)
                dying.send(2, job=job((2**15, 128), "dc | unwrap", input_place=place(0, 2**24), **result_place))
                dying.expect(2, "acceptance")
        wait_until_all_is_back(daemon)

    @pytest.mark.parametrize(
        ("places", "cause"),
        [
            ({"input_place": place(8192 - 4)}, "passes the end of its region"),
            ({"input_place": place(2**64 - 4)}, "passes the end of its region"),
            ({"result_place": place(4, 2**64 - 1)}, "passes the end of its region"),
            ({"input_place": place(0, 2556)}, "the input takes 2560 bytes, but its place has 2556"),
            ({"result_place": place(0, 4)}, "the result takes 2560 bytes"),
            ({"input_place": place(2)}, "not a multiple"),
            ({"input_place": place(0), "result_place": place(2556)}, "overlaps"),
            ({"input_place": place(4), "result_place": place(0)}, "overlaps"),
        ],
    )
    def test_a_bad_place_is_refused(self, client, places, cause):
        share(client, 7, 8192)
        client.send(2, job=job(**places))
        expect_status(client, 2, "INVALID", cause)

    def test_a_region_is_private_to_its_connection(self, daemon, client):
        share(client, 7, 8192)
        with greet(daemon.address) as other:
            other.send(2, job=job(input_place=place(0)))
            expect_status(other, 2, "INVALID", "not shared on this connection")

    def test_memory_that_could_shrink_or_is_none_is_refused(self, client, tmp_path):
        plain = os.open(tmp_path / "file", os.O_RDWR | os.O_CREAT)
        for descriptors, cause in [
            ([memfd(4096, sealed=False)[0]], "sealed with F_SEAL_SHRINK"),
            ([plain], "sealed with F_SEAL_SHRINK"),
            ([memfd(0)[0]], "must not be empty"),
            ([], "no descriptor came"),
        ]:
            client.send(2, descriptors=descriptors, share={"number": 7})
            expect_status(client, 2, "INVALID", cause)
            for descriptor in descriptors:
                os.close(descriptor)

    def test_numbers_are_unique_and_limited(self, start_daemon):
        with greet(start_daemon(limits_regions=1).address) as client:
            share(client, 7, 4096)
            descriptor, _ = memfd(4096)
            client.send(2, descriptors=[descriptor], share={"number": 7})
            expect_status(client, 2, "INVALID", "already shared")
            client.send(3, descriptors=[descriptor], share={"number": 8})
            expect_status(client, 3, "LIMIT", "limits.regions is 1")
            os.close(descriptor)

    def test_stray_descriptors_do_not_pile_up(self, start_daemon):
        daemon = start_daemon()
        with greet(daemon.address) as client:
            before = len(os.listdir(f"/proc/{daemon.pid}/fd"))
            for _ in range(50):
                client.send(2, descriptors=[0, 1, 2], report={})
                client.expect(2, "report")
            share(client, 7, 4096)
            assert len(os.listdir(f"/proc/{daemon.pid}/fd")) == before


def test_sigterm_ends_open_jobs_as_worth_a_retry(start_daemon):
    daemon = start_daemon()
    with greet(daemon.address) as client:
        client.send(2, job=job())
        send_rows(client, 2, 0, 10)
        client.expect(2, "acceptance")
        expect_rows(client, 2, 0, 10)
        daemon.stop()
        expect_status(client, 2, "UNAVAILABLE", "stopping")
        expect_farewell(client, "UNAVAILABLE", "stopping")
