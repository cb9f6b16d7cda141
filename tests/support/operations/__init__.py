"""Every operation's entry: what it means in float64 NumPy, how its result is judged, and how it is drawn.

Where the manual differs from an entry's reference, the reference is right.
"""

from support.operations import (
    across,
    arithmetic,
    burst,
    columns,
    curves,
    filters,
    fits,
    formulas,
    functions,
    medians,
    parts,
    planes,
    reductions,
    render,
    resampling,
    surfaces,
    tomography,
    transforms,
    views,
)

FAMILIES = (
    columns,
    transforms,
    parts,
    fits,
    curves,
    burst,
    arithmetic,
    reductions,
    medians,
    filters,
    resampling,
    functions,
    formulas,
    across,
    planes,
    surfaces,
    tomography,
    views,
    render,
)
OPERATIONS = {operation.name: operation for family in FAMILIES for operation in family.OPERATIONS}
