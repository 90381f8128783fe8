"""Folders include each other in the order of the architecture page's table, and no import is circular."""

import ast
import graphlib
import re

from support import ROOT

INCLUDE = re.compile(r'^\s*#\s*include\s*([<"])(.+?)[>"]', re.MULTILINE)
SOURCES = [
    path
    for top in ("include", "runtime", "src", "python")
    for path in sorted((ROOT / top).rglob("*"))
    if path.suffix in (".c", ".h", ".cpp", ".hpp")
]
# The server sees a package as any program does.
SERVER_USES = ("include/ferrule/", "src/support/", "src/package/stored.hpp", "src/serve/")


def folders_in_order():
    table = (ROOT / "docs/architecture.md").read_text().split("| Folder | Job |")[1].split("\n\n")[0]
    return [name for row in table.splitlines()[2:] for name in re.findall("`(.+?)`", row.split("|")[1])]


ORDER = folders_in_order()


def rank(path):
    name = path.relative_to(ROOT).as_posix()
    ranks = [i for i, folder in enumerate(ORDER) if name.startswith(folder)]
    assert ranks, f"the table of docs/architecture.md has no row for {name}"
    return ranks[0]


def own_includes(path):
    for _, name in INCLUDE.findall(path.read_text()):
        places = (path.parent, ROOT / "src", ROOT / "include", ROOT / "runtime", ROOT)
        if found := next((place / name for place in places if (place / name).is_file()), None):
            yield found.resolve()


INCLUDES = {path: set(own_includes(path)) for path in SOURCES}


def reached_from(*folders):
    """The names of the files in these folders, and of all that they include, through other headers too."""
    seen = {path for path in SOURCES if any(path.is_relative_to(ROOT / folder) for folder in folders)}
    assert seen
    while more := set().union(*(INCLUDES[path] for path in seen)) - seen:
        seen |= more
    return {path.relative_to(ROOT).as_posix() for path in seen}


def test_each_folder_includes_only_those_before_it():
    pairs = [(path, used) for path in SOURCES for used in INCLUDES[path]]
    assert len(pairs) > len(SOURCES)
    assert [f"{path} includes {used}" for path, used in pairs if rank(used) > rank(path)] == []


def test_the_server_reaches_no_header_of_the_compiler():
    reached = reached_from("src/serve")
    assert "include/ferrule/abi.h" in reached
    assert "include/ferrule/compiler.hpp" not in reached
    assert [name for name in reached if not name.startswith(SERVER_USES)] == []


def test_lowering_has_nothing_to_decide_by():
    """Only the interface, which chooses between tiers, is told the target."""
    lowering = [
        path
        for path in SOURCES
        if path.is_relative_to(ROOT / "src/lower") and path.parent.name != "interface"
    ]
    assert lowering
    deciding = re.compile(r"\b(tuning|Target|Options|Cost|cost_of\w*|typical|least)\b")
    code = {path: re.sub("//.*", "", path.read_text()) for path in lowering}
    assert [path.name for path in lowering if deciding.search(code[path])] == []


def test_casadi_is_unknown_before_derivatives():
    reached = reached_from("src/support", "src/ir", "src/library", "src/import", "src/optimize")
    assert [name for name in reached if "casadi" in (ROOT / name).read_text().lower()] == []


def test_python_imports_form_no_circle():
    modules = {path.stem: path for path in (ROOT / "python/ferrule").glob("*.py")}

    def imports(path):
        """Those inside functions too."""
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                package = ".".join(filter(None, ["ferrule" if node.level else "", node.module]))
                yield from (f"{package}.{alias.name}" for alias in node.names)

    def module_of(name):
        part = [*name.split("."), ""][1]
        return part if part in modules or part == "_core" else "__init__"

    uses = {
        stem: {module_of(name) for name in imports(path) if name.split(".")[0] == "ferrule"}
        for stem, path in modules.items()
    }
    assert "_from_jax" in uses["_from_any"]
    graphlib.TopologicalSorter(uses).prepare()  # Raises a CycleError that names the circle.


def test_llvm_stays_in_the_back_end():
    def shows_llvm(path):
        names = [name for _, name in INCLUDE.findall(path.read_text())]
        return any(name.startswith(("llvm/", "llvm-c/", "lld/")) for name in names)

    showing = {path for path in SOURCES if shows_llvm(path)}
    assert showing
    while more := {path for path in SOURCES if not showing.isdisjoint(INCLUDES[path])} - showing:
        showing |= more
    assert {path.parent for path in showing} == {ROOT / "src/backend/llvm", ROOT / "src/backend/object"}
