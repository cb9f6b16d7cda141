"""Release 0.1.0, commit 3df9961. These tests stay for good, and are never edited to suit a change."""

from pathlib import Path

SHIPPED = Path(__file__).with_name("shipped")
RECORDED = Path(__file__).with_name("recorded")
