"""Checks that dependencies point down: between folders, between C modules, and within the Python package.

usage: layers.py FILE...    with paths from the root of the tree, which is the working directory

A C module is the files that share a folder and a stem, such as fbp.cu and fbp.cuh.
"""

import ast
import graphlib
import re
import sys
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

Sources = Mapping[Path, str]
Graph = dict[Path, set[Path]]

CHAIN = "common kernels/chain/tomography kernels/chain kernels/chain/planner"

# In each line, a folder may include those before it. No other include may leave its folder. A folder that is not
# named counts as part of the nearest one above it that is.
ORDERS = (
    f"{CHAIN} kernels/chain/rules",
    f"{CHAIN} kernels kernels/cpu/base kernels/cpu/tile kernels/cpu/rows kernels/cpu/planes kernels/cpu/fits"
    " kernels/cpu/tomography kernels/cpu kernels/cpu/device tests",
    f"{CHAIN} kernels kernels/cuda/base kernels/cuda/nvrtc kernels/cuda/primitives kernels/cuda/tile kernels/cuda/fused"
    " kernels/cuda/rows kernels/cuda/planes kernels/cuda/fits kernels/cuda/tomography kernels/cuda/device kernels/cuda"
    " bench tests",
    f"{CHAIN} kernels daemon/base daemon/engine/scheduling daemon/engine/memory daemon/engine/core"
    " daemon/engine/client daemon/engine/job daemon/net daemon/http daemon tests",
    "common proto daemon/net daemon/http daemon tests",
    "common proto client/lib/transport client/lib/memory client/lib/job client/lib/striping"
    " client/lib/sequence client/lib/inspection client/lib client/lib/live",
    "common client/cli/io client/cli/array client/cli/picture client/cli/formats client/cli/command client/cli/gen"
    " client/cli/load client/cli/summary client/cli/live client/cli/run client/cli tests",
)

# The layers beneath it share its types, and it is all that the command line may see of the library.
PUBLIC_HEADER = Path("client/lib/rowpipe.h")

COMMENT_OR_STRING = re.compile(r"""//[^\n]*|/\*.*?\*/|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'""", re.DOTALL)


def includes(sources: Sources) -> Iterator[tuple[Path, Path]]:
    """Each file with each that it includes. A generated header is not among the sources, and is left out."""
    for path, text in sources.items():
        for name in re.findall(r'(?m)^\s*#\s*include\s*"(.+?)"', text):
            if target := next((each for each in (path.parent / name, Path(name)) if each in sources), None):
                yield path, target


def upward_includes(sources: Sources, orders: Sequence[str]) -> Iterator[str]:
    lines = [[Path(folder) for folder in order.split()] for order in orders]
    allowed = {(user, used) for line in lines for index, user in enumerate(line) for used in line[: index + 1]}

    def layer(path: Path) -> Path:
        return next((folder for folder in path.parents if (folder, folder) in allowed), path.parent)

    for path, target in includes(sources):
        if target == PUBLIC_HEADER and path.is_relative_to("client"):
            continue
        if (layer(path), layer(target)) not in allowed:
            yield f"{path} includes {target}, but {layer(target)} is not below {layer(path)}"


def c_modules(sources: Sources) -> Graph:
    graph: Graph = defaultdict(set)
    for path, target in includes(sources):
        graph[path.with_suffix("")].add(target.with_suffix(""))
    return graph


def python_modules(sources: Sources) -> Graph:
    """By relative imports, wherever they stand: one for type checking alone ties two modules as much as any."""
    graph: Graph = defaultdict(set)
    for path, text in sources.items():
        for node in ast.walk(ast.parse(text)):
            if isinstance(node, ast.ImportFrom) and node.level:
                source = path.parents[node.level - 1].joinpath(*(node.module or "").split("."))
                for name in node.names:
                    places = source / f"{name.name}.py", source.with_suffix(".py"), source / "__init__.py"
                    graph[path].update([place for place in places if place in sources][:1])
    return graph


def circles(graph: Graph) -> Iterator[str]:
    """Each circle that is found is cut at one place, so that the next can be found."""
    graph = {module: used - {module} for module, used in graph.items()}
    while True:
        try:
            graphlib.TopologicalSorter({module: sorted(used) for module, used in graph.items()}).prepare()
        except graphlib.CycleError as error:
            circle = error.args[1][::-1]
            yield "a circle: " + " -> ".join(map(str, circle))
            graph[circle[0]].remove(circle[1])
        else:
            return


def repeated_tags(sources: Sources) -> Iterator[str]:
    """Among those in headers or with the project's prefix. Any other tag is private to its file."""
    definitions = defaultdict(list)
    for path, text in sources.items():
        for tag in set(re.findall(r"\b(?:struct|union|enum)\s+(\w+)\s*\{", COMMENT_OR_STRING.sub(" ", text))):
            if path.suffix in (".h", ".cuh") or tag.startswith(("rp_", "rowpipe_")):
                definitions[tag].append(path)
    for tag, paths in sorted(definitions.items()):
        if len(paths) > 1:
            yield f"the tag {tag} is defined in " + " and ".join(map(str, paths))


def complaints(sources: Sources, orders: Sequence[str] = ORDERS) -> list[str]:
    python = {path: text for path, text in sources.items() if path.suffix == ".py"}
    c = {path: text for path, text in sources.items() if path not in python}
    return [*upward_includes(c, orders), *circles(c_modules(c)), *circles(python_modules(python)), *repeated_tags(c)]


if __name__ == "__main__":
    sys.exit("\n".join(complaints({Path(name): Path(name).read_text("utf-8") for name in sys.argv[1:]})) or 0)
