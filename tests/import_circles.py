"""Fails if the modules of a crate import each other in a circle. Cargo forbids that between crates.

A module depends on the module that defines each name it uses, however that name is re-exported.
`mod` and `pub use` lines are no dependency in themselves, and neither is test code.
"""

import graphlib
import re
import sys
from pathlib import Path

Module = tuple[str, ...]

NOT_CODE = re.compile(
    r"""//[^\n]*|r(#*)".*?"\1|"(?:\\.|[^"\\])*"|'(?:\\.[^']*|[^'\\])'""", re.DOTALL
)
TESTS = re.compile(r"^#\[cfg\(test\)\]\nmod \w+ \{.*?^\}", re.DOTALL | re.MULTILINE)
INLINE_MODULE = re.compile(r"^(?:pub\S* )?mod \w+ \{.*?^\}", re.DOTALL | re.MULTILINE)
USE = re.compile(r"(\bpub(?:\([^)]*\))? )?\buse ([^;]+);")
PATH = re.compile(r"(?<![\w:])\w+(?:::\w+)+")
DEFINITION = re.compile(r"\b(?:struct|enum|trait|type|fn|const|static|mod)\s+(?=(\w+))")


def expand(tree: str) -> list[str]:
    """The plain paths in a `use` tree such as `a::{b, c::{d, e}}`."""
    while group := re.search(r"([\w:]*)\{([^{}]*)\}", tree):
        members = [group[1] + item.strip() for item in group[2].split(",") if item.strip()]
        tree = tree[: group.start()] + ",".join(members) + tree[group.end() :]
    return [path.strip().replace("::self", "") for path in tree.split(",")]


class Crate:
    def __init__(self, folder: Path) -> None:
        self.code: dict[Module, str] = {}
        for file in sorted(folder.rglob("*.rs")):
            parts = file.relative_to(folder).with_suffix("").parts
            if "tests" in parts or parts == ("main",):
                continue
            code = TESTS.sub("", NOT_CODE.sub("", file.read_text()))
            # In a module that is written inline, `super` is the file itself.
            code = INLINE_MODULE.sub(lambda inner: inner[0].replace("super::", "", 1), code)
            self.code[parts[:-1] if parts[-1] in ("mod", "lib") else parts] = code
        self.imports = {module: self.uses(module) for module in self.code}
        self.names = {module: set(DEFINITION.findall(code)) for module, code in self.code.items()}

    def uses(self, module: Module) -> list[tuple[bool, list[str], str]]:
        """For each import: whether it is a re-export, its path, and the name that it binds."""
        found = []
        for public, tree in USE.findall(self.code[module]):
            for item in expand(tree):
                path, _, alias = item.partition(" as ")
                found.append((bool(public), path.split("::"), alias or path.split("::")[-1]))
        return found

    def home(self, module: Module, path: list[str], depth: int = 0) -> Module | None:
        """The module that defines `path`, as `module` spells it; None if it is another crate's."""
        if not path or path[0] == "*":
            return module
        name, rest = path[0], path[1:]
        step = {"crate": (), "super": module[:-1], "self": module}.get(name, (*module, name))
        if step in self.code:
            return self.home(step, rest, depth)
        if name in self.names[module]:
            return module
        if depth < 5:
            for _, source, bound in self.imports[module]:
                if bound in (name, "*") and source[0] != name:
                    full = source if bound == name else [*source[:-1], name]
                    if (found := self.home(module, full + rest, depth + 1)) is not None:
                        return found
        return None

    def dependencies(self, module: Module) -> set[Module]:
        body = USE.sub("", self.code[module])
        paths = [path.split("::") for path in PATH.findall(body)]
        for public, path, bound in self.imports[module]:
            if not public or re.search(rf"\b{re.escape(bound)}\b", body):
                paths.append(path)
        homes = {self.home(module, path) for path in paths}
        return {home for home in homes if home is not None and home != module}

    def circles(self) -> list[list[Module]]:
        graph = {module: self.dependencies(module) for module in self.code}
        return circles_in(graph) + circles_in(between_folders(graph))


def between_folders(graph: dict[Module, set[Module]]) -> dict[Module, set[Module]]:
    """The same graph between siblings, where a folder stands for everything in it."""
    siblings: dict[Module, set[Module]] = {}
    for module, others in graph.items():
        for other in others:
            for level, (ours, theirs) in enumerate(zip(module, other, strict=False)):
                if ours != theirs:
                    siblings.setdefault(module[: level + 1], set()).add(other[: level + 1])
                    break
    return siblings


def circles_in(graph: dict[Module, set[Module]]) -> list[list[Module]]:
    graph = {module: set(others) for module, others in graph.items()}
    found = []
    while True:
        try:
            graphlib.TopologicalSorter(graph).prepare()
        except graphlib.CycleError as error:
            circle = error.args[1][::-1]
            found.append(circle)
            graph[circle[0]].discard(circle[1])
        else:
            return found


def main() -> None:
    root = Path(__file__).resolve().parent.parent
    folders = [root / "src", *sorted(root.glob("*/src")), *sorted(root.glob("*/*/src"))]
    lines = {
        f"{folder.relative_to(root)}: " + " -> ".join("::".join(m) or "lib" for m in circle)
        for folder in folders
        if folder.relative_to(root).parts[0] != "target"
        for circle in Crate(folder).circles()
    }
    sys.exit("\n".join(["import circles:", *sorted(lines)]) if lines else 0)


if __name__ == "__main__":
    main()
