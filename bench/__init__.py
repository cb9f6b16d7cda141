"""The benchmark. It checks results with the tests' own judge, and starts the programs as they do."""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))
