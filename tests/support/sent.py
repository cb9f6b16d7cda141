"""How a test sends an operand."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Sent:
    """An operand, and its way to the daemon. A bare array goes through the socket, in C order."""

    array: np.ndarray
    via: str = "socket"  # or "region", or "kept" on the connection beforehand
    order: str = "C"
