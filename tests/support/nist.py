"""NIST's certified fits, read from their own files."""

import re
from dataclasses import dataclass

import numpy as np

from support.formula import names_in


@dataclass(frozen=True)
class CertifiedFit:
    formula: str
    samples: np.ndarray
    operands: dict
    starts: tuple  # two, each as a chain's settings
    parameters: np.ndarray  # in the order of their first use
    errors: np.ndarray


def read_certified(path):
    text = path.read_text()
    left, formula = re.search(r"^ +(y|log\[y\]) += (.*?)\+ +e *$", text, re.MULTILINE | re.DOTALL).groups()
    for theirs, ours in ("**", "^"), ("[", "("), ("]", ")"), ("arctan", "atan"), ("x1", "x"), ("x2", "@second"):
        formula = " ".join(formula.replace(theirs, ours).split())
    table = {name: rest.split() for name, rest in re.findall(r"^ +(b\d) = (.*)", text, re.MULTILINE)}
    names = [name for name in names_in(formula) if name != "x"]
    y, *predictors = np.loadtxt(text.rpartition("Data:")[2].splitlines()[1:]).T.copy()
    starts = tuple(" ".join(f"{name}={table[name][which]}" for name in names) for which in (0, 1))
    certified = np.array([table[name][2:] for name in names], float).T
    operands = dict(zip(("x", "second"), predictors, strict=False))
    return CertifiedFit(formula, y if left == "y" else np.log(y), operands, starts, *certified)
