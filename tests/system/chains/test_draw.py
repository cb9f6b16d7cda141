"""The jobs that test_property.py draws for a GPU, which is slow to plan a transform of a new length."""

from support.draft import FIXED_LENGTHS
from support.draw import USUAL_CASES, draw
from support.operations.transforms import transform_length
from support.reference import trace


def test_a_gpu_meets_only_the_fixed_lengths():
    assert len(set(FIXED_LENGTHS)) == 40
    for seed in range(USUAL_CASES["cuda"]):
        case = draw(seed, fixed_lengths=True)
        arrays = {name: each.array for name, each in case.options["operands"].items()}
        steps = trace(case.expected.chain, case.array, case.expected.axis, arrays)[1]
        assert {transform_length(step) for step in steps if step.name.endswith("fft")} <= set(FIXED_LENGTHS)
