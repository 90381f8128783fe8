from support import execute

WARNINGS = ["-Wall", "-Wextra", "-Werror", "-pedantic"]


def run_with_structures(package, language, source, *flags, **options):
    """Builds a program beside the package, a library or C source, and returns what it printed."""
    folder, name = package.parent, package.name
    (folder / f"user.{language}").write_text(source)
    if not (library := list(package.glob("*.a"))):
        library = [folder / f"{each.stem}.o" for each in package.glob("*.c")]
        if not library[0].exists():
            execute("cc", "-c", *package.glob("*.c"), cwd=folder)
    modules = [package / f"{name}.f90", package / f"{name}_structs.f90"]
    compiler = {
        "c": ["cc", "-std=c99"],
        "cpp": ["c++", "-std=c++17"],
        "f90": ["gfortran", "-std=f2018", "-cpp", "-fcheck=all", *modules],
    }[language]
    files = [f"user.{language}", *library, "-lm", "-ldl"]
    execute(*compiler, *WARNINGS, *flags, "-I", package, *files, "-o", "user", cwd=folder)
    return execute(folder / "user", cwd=folder, **options).stdout


def numbers(printed):
    return [float(word) for word in printed.split()]
