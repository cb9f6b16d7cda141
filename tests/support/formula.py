"""Computes a formula in float64 NumPy. Python's own parser reads it, so the precedence is Python's."""

import ast
import functools
import itertools
import math
import operator
import re

import numpy as np
from scipy.special import erf

OPERAND = r"@\w+"
CONSTANTS = {"pi": np.pi, "nan": np.nan}
FUNCTIONS = {
    "sin": np.sin, "cos": np.cos, "tan": np.tan, "atan": np.arctan, "tanh": np.tanh, "erf": erf, "exp": np.exp,
    "log": np.log, "log10": np.log10, "sqrt": np.sqrt, "abs": np.abs, "floor": np.floor, "min": np.minimum,
    "max": np.maximum, "atan2": np.arctan2, "hypot": np.hypot, "where": np.where,
}  # fmt: skip
OPERATORS = {
    ast.UAdd: operator.pos, ast.USub: operator.neg, ast.Add: operator.add, ast.Sub: operator.sub,
    ast.Mult: operator.mul, ast.Div: operator.truediv, ast.Pow: operator.pow, ast.Lt: operator.lt,
    ast.LtE: operator.le, ast.Gt: operator.gt, ast.GtE: operator.ge, ast.Eq: operator.eq, ast.NotEq: operator.ne,
}  # fmt: skip


def names_in(formula):
    """Those that are neither built in nor operands, in the order of their first use."""
    words = re.findall(r"(?<![\w.@])[a-z_]\w*", formula)
    return dict.fromkeys(word for word in words if word not in FUNCTIONS | CONSTANTS).keys()


@functools.cache  # a fit evaluates one formula thousands of times
def parsed(formula):
    mentions = itertools.count()
    text = re.sub(OPERAND, lambda _: f"_{next(mentions)}", formula).replace("^", "**")
    return ast.parse(text, mode="eval").body


def evaluate(formula, operands, names):
    """Returns the value, and the outcome of each comparison. There is an operand for each mention of one."""
    known = names | CONSTANTS | {f"_{index}": operand for index, operand in enumerate(operands)}
    outcomes = []

    def value(node):
        match node:
            case ast.Constant(number):
                return np.float64(number)  # so 1/0 is infinite, as in IEEE 754
            case ast.Name(name):
                return np.asarray(known[name])
            case ast.Call(ast.Name(name), arguments):
                return FUNCTIONS[name](*map(value, arguments))
            case ast.UnaryOp(sign, right):
                return OPERATORS[type(sign)](value(right))
            case ast.BinOp(left, sign, right):
                return OPERATORS[type(sign)](value(left), value(right))
        pairs = itertools.pairwise(map(value, [node.left, *node.comparators]))
        outcome = math.prod(1.0 * OPERATORS[type(sign)](*pair) for sign, pair in zip(node.ops, pairs, strict=True))
        outcomes.append(outcome)
        return outcome

    return value(parsed(formula)), outcomes
