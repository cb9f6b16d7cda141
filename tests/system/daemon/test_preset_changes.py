"""A preset that is reloaded, or differs between daemons, never gives one result the rows of two plans."""

import io
import os
import signal
import subprocess

import numpy as np
import pytest

import rowpipe
from rowpipe._pieces import Pieces
from support.expecting import until
from support.library import Connection
from support.programs import BUILD, TIMEOUT_S, environment
from support.row_jobs import numbered

ROWS = numbered((200, 128))


@pytest.fixture
def changing(start_daemon, tmp_path):
    """A daemon whose preset "mine" begins as "mul 2". Its `change(chain)` reloads that."""
    path = tmp_path / "rowpiped.ini"
    path.write_text("[presets]\nmine = mul 2\n")
    daemon = start_daemon("--config", path, daemon_drain=100)

    def change(chain):
        reloads = daemon.log().count("reloaded")
        path.write_text(f"[presets]\nmine = {chain}\n")
        os.kill(daemon.pid, signal.SIGHUP)
        daemon.wait_for_log("reloaded", reloads + 1)

    daemon.change = change
    return daemon


def launch(daemon, *arguments):
    words = [BUILD / "rowpipe", "run", "mine", *map(str, arguments), "--connect", daemon.address]
    return subprocess.Popen(words, env=environment(), stdin=subprocess.PIPE, stderr=subprocess.PIPE)


@pytest.mark.parametrize("event", ["reload", "SIGTERM"])
def test_a_large_file_is_finished_as_it_was_begun(changing, tmp_path, event):
    np.save(tmp_path / "in.npy", ones := np.ones((1 << 17, 128), "f4"))
    with (
        Connection(changing.address) as watcher,
        launch(changing, tmp_path / "in.npy", "-o", tmp_path / "out.npy") as command,
    ):
        until(lambda: ((report := watcher.report()).jobs_running and report.region_bytes) or command.poll() is not None)
        command.send_signal(signal.SIGSTOP)
        if event == "reload":
            changing.change("mul 3")
        else:
            os.kill(changing.pid, signal.SIGTERM)
            changing.wait_for_log("stopping on SIGTERM")
        command.send_signal(signal.SIGCONT)
        assert command.wait(TIMEOUT_S) == 0, command.stderr.read()
    assert np.array_equal(np.load(tmp_path / "out.npy"), 2 * ones)
    if event == "SIGTERM":
        changing.process.wait(TIMEOUT_S)


def test_outputs_that_were_opened_for_one_plan_get_no_rows_of_another(changing, tmp_path):
    """Two chunks of frames from a pipe are spooled after the plan is known, and before the job begins."""
    np.save(whole := io.BytesIO(), numbered((128, 16384)))
    with launch(changing, "-", "--axis", 0, "-o", tmp_path / "out.npy") as command:
        command.stdin.write(whole.getvalue()[:-100])  # far more than a pipe holds
        changing.change("coords step=5 | mul 3")
        _, errors = command.communicate(whole.getvalue()[-100:], TIMEOUT_S)
    assert command.returncode == 75 and b"changed its plan" in errors
    assert not (tmp_path / "out.npy").exists()


@pytest.mark.parametrize(
    ("chain", "expected"),
    [
        ("slice 0:3", ROWS[:, :3]),
        ("mul 1j", ROWS * np.complex64(1j)),
        ("mul 3", 3 * ROWS),
        ("max | total", ROWS.max(1).sum()),
    ],
    ids=["shorter", "wider", "same shape", "total"],
)
def test_pythons_next_job_follows_the_new_preset(changing, chain, expected):
    with rowpipe.connect(changing.address) as pipe:
        shared = pipe.empty(ROWS.shape, "f4")
        shared[:] = ROWS
        for rows, options in (ROWS, {}), (shared, {}), (shared, {"deadline": 100}):
            changing.change("mul 2")
            for _ in range(2):  # the second is a prepared call, if any is
                np.testing.assert_array_equal(pipe.run("mine", rows, **options), 2 * ROWS)
            changing.change(chain)
            np.testing.assert_array_equal(np.asarray(pipe.run("mine", rows, **options)), expected, strict=True)


def test_python_judges_out_by_the_new_preset_and_spoils_nothing(changing):
    with rowpipe.connect(changing.address) as pipe:
        rows = pipe.empty(ROWS.shape, "f4")
        rows[:] = ROWS
        pipe.run("mine", rows, out=rows)
        changing.change("mul 3")
        np.testing.assert_array_equal(pipe.run("mine", rows, out=rows), 6 * ROWS)
        changing.change("slice 0:3")
        with pytest.raises(rowpipe.InvalidError, match=r"the result is \(200, 3\)"):
            pipe.run("mine", rows, out=rows)
        np.testing.assert_array_equal(rows, 6 * ROWS)
        changing.change("slice 0:4")
        np.testing.assert_array_equal(pipe.run("mine", rows, out=np.empty((200, 4), "f4")), 6 * ROWS[:, :4])


@pytest.mark.parametrize("in_place", [False, True])
def test_pythons_next_stream_follows_the_new_preset(changing, monkeypatch, in_place):
    monkeypatch.setattr("rowpipe._session.LARGEST_COPY", 0)
    rows = ROWS.copy()[:, :100]
    with rowpipe.connect(changing.address) as pipe:
        pipe.run("mine", rows)
        changing.change("mul 3")
        np.testing.assert_array_equal(pipe.run("mine", rows, out=rows if in_place else None), 3 * ROWS[:, :100])


def test_python_never_starts_again_on_rows_that_it_has_overwritten(changing, monkeypatch):
    """The stream is striped, and the preset changes as its first results arrive."""
    write, changes = Pieces._write, ["mul 3"]

    def change_and_write(*arguments):
        if changes:
            changing.change(changes.pop())
        write(*arguments)

    monkeypatch.setattr("rowpipe._session.LARGEST_COPY", 0)
    monkeypatch.setattr(Pieces, "_write", change_and_write)
    rows = np.ones((1 << 17, 130), "f4")[:, :128]
    with (
        rowpipe.connect(changing.address, stripes=4) as pipe,
        pytest.raises(rowpipe.InvalidError, match=r"a preset has changed.*its data is spent$"),
    ):
        pipe.run("mine", rows, out=rows)
    assert set(rows[:, 0]) == {1, 2}


def test_python_does_not_reorder_rows_for_a_preset_that_now_numbers_them(changing):
    array = numbered((4, 5, 6)).transpose(1, 0, 2)
    with rowpipe.connect(changing.address) as pipe:
        pipe.run("mine", array)
        changing.change("map x + row")
        np.testing.assert_array_equal(pipe.run("mine", array), array + np.arange(20).reshape(5, 4, 1))


def test_dask_refuses_a_block_of_another_plan(changing, monkeypatch):
    import dask.array as da

    from rowpipe.dask import run

    monkeypatch.setenv("ROWPIPE_ADDRESS", changing.address)
    lazy = run("mine", da.from_array(ROWS, (50, -1)))
    np.testing.assert_array_equal(lazy[:50].compute(), 2 * ROWS[:50])
    changing.change("mul 3")
    with pytest.raises(rowpipe.ProtocolError, match="presets"):
        lazy.compute()
