"""A formula of each sample, or of a row's named columns."""

from dataclasses import replace

import numpy as np

from support.allowance import any_of, each_value, judge_by_element, movement, narrowing, with_rounding, with_wraps_tied
from support.draft import REAL_DTYPES
from support.formula import evaluate, names_in
from support.operation import Infinities, Operation, Takes
from support.rows import Rows

MOST_DRAWN_OPERANDS = 6  # in the whole chain, which leaves room for later steps'

# Each is finite for any arguments, and continuous but where it compares.
FORMS = (
    "{} + {}", "{} - {}", "{} * {}", "({}) * ({})", "{} / (2 + ({})^2)", "-({})", "({})^3", "sin({})", "cos({})",
    "tan(sin({}))", "atan({})", "tanh({})", "erf({})", "exp(cos({}))", "log(1 + abs({}))", "log10(2 + abs({}))",
    "sqrt(1 + abs({}))", "min({}, {})", "max({}, {})", "hypot({}, {})", "atan2({}, 1 + abs({}))",
    "(1 + abs({}))^-cos({})^2", "({} > 0.37)", "(-1.13 <= {} < 2.71)", "where({} >= 0.37, {}, {})",
    "where({} < 1.13, {}, {})",
)  # fmt: skip


def columns_named(r, expression):
    return {name: r.names.index(name) for name in names_in(expression) & set(r.names)}


def computed(r, expression, *operands):
    names = {"x": r.data, "col": r.coords, "row": r.row_coords[:, None]}
    return evaluate(
        expression, operands, names | {name: r.data[:, [j]] for name, j in columns_named(r, expression).items()}
    )


def map_(r, expression, *operands):
    value = computed(r, expression, *operands)[0]
    if columns_named(r, expression):
        return Rows(np.broadcast_to(value, (len(r.data), 1)).astype(float), scalar=True)
    return r.holding(np.broadcast_to(value, r.data.shape).astype(float))


def undecided(allowance, step, errors):
    """The results with a comparison that may go either way, by one of these errors or by narrowing the operands."""
    expression, *operands = step.arguments
    narrowed = [operand.astype(allowance.precision.real).astype(float) for operand in operands]
    outcomes, differs = computed(step.before, *step.arguments)[1], np.zeros(step.after.data.shape, bool)
    for error in errors if outcomes else ():
        for data in step.before.data + error, step.before.data - error:
            moved = computed(replace(step.before, data=data), expression, *narrowed)[1]
            for one, other in zip(outcomes, moved, strict=True):
                differs |= one != other
    return differs


def judge_map(allowance, step):
    """Named columns err independently, so what each does to the result adds up."""
    error = np.nan_to_num(each_value(allowance, step.before) + narrowing(allowance, step.before))
    columns = columns_named(step.before, step.arguments[0]).values()
    errors = [error * (np.arange(step.before.width) == j) for j in columns] or [error]
    if columns:
        each = sum(movement(step, error) for error in errors)
        after = with_rounding(with_wraps_tied(allowance, step.before).then(each=each), step.after)
    else:
        after = judge_by_element(allowance, step)
    ties = undecided(allowance, step, errors)
    return replace(after, tied=after.tied | any_of(ties), undefined=after.undefined | ties)


def draw_expression(draft, depth, samples, width):
    """`samples` are the names that read the row, and `width` is the result's."""
    if depth:
        form = draft.one_of(*FORMS)
        depths = [draft.between(0, depth - 1) for _ in range(form.count("{}"))]
        return form.format(*(draw_expression(draft, each, samples, width) for each in depths))
    if len(draft.operands) < MOST_DRAWN_OPERANDS and draft.chance(0.2):
        return draft.row_operand(REAL_DTYPES, length=draft.one_of(width, width, 1))
    return draft.one_of(*samples, "row", "pi", draft.number(), "floor(row/3 + 0.1)")


def draw_map(draft):
    by_name = draft.rows.names and (draft.chance(0.7) or "x" in draft.rows.names)
    samples, width = (draft.rows.names, 1) if by_name else (("x", "x", "x", "col"), draft.rows.width)
    if not by_name and draft.chance(0.3):
        return draw_expression(draft, 2, samples, width)
    first = draft.one_of(*samples) if by_name else "x"
    return f"{first} {draft.one_of('+', '-', '*')} {draw_expression(draft, 3, samples, width)}"


OPERATIONS = [
    Operation(
        "map",
        map_,
        judge_map,
        draw_map,
        Takes.REAL,
        by_element=True,
        weight=2,
        takes_formula=True,
        infinities=Infinities.KEPT_IF_REAL,
    ),
]
