"""What `--shape N` makes of a gzipped pipe, and how messages quote it."""

import gzip

import numpy as np
import pytest

from support.files import samples


def test_a_gzipped_pipe_gives_the_samples_inside(command, tmp_path):
    frames = samples((2000, 4, 6))
    flags = "--shape", "Nx4x6", "--dtype", "u16", "-o", "out.npy"
    command("run", "max", "-", *flags, input=gzip.compress(frames.tobytes()))
    np.testing.assert_array_equal(np.load(tmp_path / "out.npy"), frames.max(-1))


@pytest.mark.parametrize(("shape", "message"), [("4xNx6", b"only the first may be N"), ("Nx4x6", b"shape (N, 4, 6)")])
def test_messages_speak_of_n(command, shape, message):
    flags = "--shape", shape, "--dtype", "u16", "--axis", "1,1"
    assert message in command("run", "peak2", "-", *flags, input=bytes(48), status=2).stderr
