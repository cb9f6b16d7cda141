"""The benchmark. It checks results with the tests' own judge, and starts the programs as they do."""

import importlib
import sys
from pathlib import Path

sys.path[:0] = [str(Path(__file__).resolve().parents[1] / folder) for folder in ("tests", "client/python")]
importlib.import_module("support.programs")  # which tells the Python package where its library is
