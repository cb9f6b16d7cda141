"""The check of layers, which ./dev lint runs on the tree, finds each thing that it is there to find."""

from pathlib import Path

import pytest

from lint.layers import complaints

ORDERS = "low left top", "low right top"
SOUND = {
    "low/a.h": "struct a { int n; }; struct rp_b { int n; };",
    "low/a.c": '#include "low/a.h"\n// struct a { in a comment\nstruct a *first;',
    "left/b.cuh": '#include "low/a.h"',
    "left/inner/c.cuh": '#include "left/b.cuh"',
    "right/d.h": '#include "generated.h"',
    "top/e.c": '#include "left/inner/c.cuh"\n#include "right/d.h"',
    "package/__init__.py": "from .user import thing",
    "package/user.py": "from . import used",
    "package/used.py": "",
}


def check(changes):
    return complaints({Path(name): text for name, text in (SOUND | changes).items()}, ORDERS)


def test_a_sound_tree_passes():
    assert check({}) == []


@pytest.mark.parametrize(
    ("name", "text", "complaint"),
    [
        ("low/f.c", '#include "right/d.h"', "right is not below low"),
        ("left/f.c", '#include "right/d.h"', "right is not below left"),
        ("unlisted/f.c", '#include "low/a.h"', "low is not below unlisted"),
        ("left/b.cu", '#include "inner/c.cuh"', "a circle: left/b -> left/inner/c -> left/b"),
        ("package/used.py", "if TYPE_CHECKING:\n    from .user import thing", "package/used.py -> package/user.py"),
        ("package/used.py", "from . import thing", "package/used.py -> package/__init__.py"),
        ("top/f.c", "struct a { int m; }; struct rp_b { int m; };", "the tag rp_b is defined"),
        ("top/f.h", "typedef struct a\n{ int m; } a;", "the tag a is defined in low/a.h and top/f.h"),
    ],
)
def test_each_fault_is_found(name, text, complaint):
    (found,) = check({name: text})
    assert complaint in found
