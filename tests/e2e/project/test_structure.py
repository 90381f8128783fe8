"""Folders include each other only in the order of the architecture page's table."""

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
SERVER = "src/serve/"
SERVER_USES = ("include/ferrule/", "src/support/", "src/package/", SERVER)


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


def test_includes_follow_the_pipeline():
    pairs = [(path, used) for path in SOURCES for used in own_includes(path)]
    assert len(pairs) > len(SOURCES)
    assert [f"{path} includes {used}" for path, used in pairs if rank(used) > rank(path)] == []
    of_server = [used for path, used in pairs if ORDER[rank(path)] == SERVER]
    assert [used for used in of_server if ORDER[rank(used)] not in SERVER_USES] == []


def test_llvm_stays_in_the_back_end():
    def shows_llvm(path):
        names = [name for _, name in INCLUDE.findall(path.read_text())]
        return any(name.startswith(("llvm/", "llvm-c/", "lld/")) for name in names)

    showing = {path for path in SOURCES if shows_llvm(path)}
    assert showing
    while more := {path for path in SOURCES if not showing.isdisjoint(own_includes(path))} - showing:
        showing |= more
    assert {path.parent for path in showing} == {ROOT / "src/backend/llvm", ROOT / "src/backend/object"}
