import numpy as np
import pytest

import rowpipe
from support.phantoms import project
from support.reference import run

SHAPES = [(0.02, (2, -1, 0), (18, 14, 30)), (0.05, (-6, 4, 0), (4, 3, 9))]
ANGLES = np.arange(90) * 4.0
VIEWS = project(SHAPES, ANGLES, 4, 48, center=22.3).astype("f4")


def test_findings_come_with_each_result(pipe):
    for center in 22.3, 22.3, 25.1:  # the plan is remembered, but not what was found
        views = project(SHAPES, ANGLES, 4, 48, center=center).astype("f4")
        assert pipe.run("fbp arc=360", views).findings == {"center": pytest.approx(center, abs=0.25)}
    assert pipe.run("fbp arc=360 center=22", VIEWS).findings == {}


def test_a_volume_and_its_plan_describe_the_slices(pipe):
    chain = "abs | fbp center=22 pixel=0.25 | abs"
    assert (pipe.run(chain, VIEWS).slice_step, pipe.run("abs", VIEWS).slice_step) == (0.25, 0)
    assert [step.is_total for step in pipe.explain(chain, VIEWS).steps] == [False, True, True]


def test_a_note_from_a_look_is_a_warning(pipe):
    with pytest.warns(rowpipe.NoteWarning, match="look like counts"):
        pipe.run("fbp arc=360", 4000 * np.exp(-VIEWS))


def test_a_note_on_the_views_is_a_warning_each_time(pipe):
    counts = 4000 * np.exp(-VIEWS)
    for _ in range(3):
        with pytest.warns(rowpipe.NoteWarning, match="look like counts"):
            pipe.run("fbp arc=360 center=15", counts)


def test_a_shape_that_depends_on_the_axis(pipe):
    views = project(SHAPES, ANGLES, 4, 32, center=6.2).astype("f4")
    assert pipe.explain("fbp displaced=yes", views).shape_is_guess
    volume = pipe.run("fbp displaced=yes", views)
    np.testing.assert_array_equal(volume, pipe.run(f"fbp displaced=yes center={volume.findings['center']:.7g}", views))
    out = np.empty_like(volume)
    assert pipe.run("fbp displaced=yes", views, out=out) is out
    np.testing.assert_array_equal(out, volume)


def test_an_inspection_looks_at_all_views(pipe):
    steps = pipe.inspect("rings | total mean | abs", VIEWS, row=7).steps
    np.testing.assert_allclose(steps[1].values, run("rings", VIEWS)[7], atol=1e-5)
    np.testing.assert_allclose(steps[-1].values, run("rings | total mean | abs", VIEWS), atol=1e-5)


def test_live_input_is_told_how_to_find_the_stripes(pipe):
    with pytest.raises(rowpipe.InvalidError, match=r"total mean \| medfilt 9 residual=yes"):
        list(pipe.stream("rings", iter(VIEWS)))


@pytest.mark.parametrize("step", ["map x*@w-1", "fit a*@w-b a=1 b=0", "fit2 a*@w-b a=@w-start b=0"])
def test_a_formula_subtracts_from_an_operand_after_a_look(pipe, step):
    """Elsewhere a hyphen is part of an operand's name."""
    operands = {"w": np.linspace(1, 2, 48)} | ({"w-start": np.ones((90, 1, 1))} if "start" in step else {})
    stripes = pipe.run("total mean | medfilt 9 residual=yes", VIEWS, axis=(1, 2)).data
    expected = pipe.run(f"rings stripes=@s | {step}", VIEWS, operands={"s": stripes, **operands})
    np.testing.assert_array_equal(pipe.run(f"rings | {step}", VIEWS, operands=operands), expected)


@pytest.mark.parametrize(
    ("name", "preset", "chain"),
    [("center", "dc", "fbp"), ("medfilt", "dc", "rings"), ("abs", "abs | mul 2", "rings | abs")],
)
def test_a_preset_cannot_take_the_place_of_a_step_that_a_look_writes_out(start_daemon, name, preset, chain):
    daemon = start_daemon(**{f"presets_{name}": preset})
    with rowpipe.connect(daemon.address) as pipe, pytest.raises(rowpipe.InvalidError, match=f'"{name}" hides'):
        pipe.run(chain, VIEWS)
