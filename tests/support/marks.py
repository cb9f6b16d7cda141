"""Marks that several files of tests use."""

import pytest

from support.backends import why_no_gpu
from support.programs import BUILD

needs_gpu = pytest.mark.skipif(bool(why_no_gpu()), reason=str(why_no_gpu()))
needs_cuda_module = pytest.mark.skipif(not (BUILD / "rowpipe-cuda.so").exists(), reason="the CUDA device is not built")
either_precision = pytest.mark.parametrize("dtype", ["f4", "f8"])
