"""Whatever a model's names are, the generated files compile, can be called, and keep the names as text."""

import json
import os
import re

import numpy as np
import pytest
from resident_support import read_safetensors
from source_support import run_with

from support import execute, ferrule, node, refusal, save_model

STRICT = ["-Wall", "-Wextra", "-Werror", "-trigraphs"]
# CMake's Ninja generator preprocesses all Fortran.
GFORTRAN = ["gfortran", "-std=f2018", "-cpp", "-Wall", "-Wextra", "-Werror"]
C_HEADERS = "complex errno inttypes iso646 math signal stdbool stdio stdlib string dirent sys/stat netdb"
C_INCLUDES = "".join(f"#include <{name}.h>\n" for name in C_HEADERS.split())

# `save` makes each ÿ two bytes that are no UTF-8.
TEXTS = [
    'a"b',
    "it's",
    "*/ x /*",
    "*\\\n/",
    "温度",
    "line\nbreak",
    "back\\",
    "??/",
    "\r\x1b[2J",
    "\u202eevil\u2066",
]
TEXTS += [
    "nul\0one",
    "badÿ",
    "@NAME@",
    "${X};$<Y>",
    "%s%n{0}{}",
    "!$omp end",
    "a&",
    "#include <x>",
    " ",
    "1st",
]
TEXTS += ["x.y", "x/y", "x_y", "X_Y", "x_y_2", "_", "__LINE__", "_Bool", "x" * 70, "x" * 71, "X" * 70]
TEXTS += ["p" * count + "\n" * 40 for count in range(1, 5)]
WORDS = re.split(
    r"\s+",
    """class restrict errno NULL I linux unix min max assert offsetof alloca M_PIf L_tmpnam EOF std real size
    shape self status end c_loc c_float any FERRULE_OK FERRULE_PACKAGE_net_H ferrule_context net net_main
    net_model net_main_WORKSPACE_BYTES Model State Weights Span limits_ reset get""",
)


def save(path, *arguments):
    save_model(path, *arguments)
    path.write_bytes(path.read_bytes().replace("ÿ".encode(), b"\xff\xfe"))
    return path


def as_bytes(name):
    return name.encode().replace("ÿ".encode(), b"\xff\xfe")


def run_source(folder, suffix, source, name="net"):
    (folder / f"user.{suffix}").write_text(source)
    compiler = {
        "c": ["cc", "-std=gnu99", "-D_GNU_SOURCE", *STRICT],
        "cpp": ["c++", "-std=gnu++17", *STRICT],
        "f90": [*GFORTRAN, "-ftrapv", f"out/{name}.f90"],
    }[suffix]
    execute(*compiler, "-iquote", "out", f"user.{suffix}", f"out/lib{name}.a", "-o", "user", cwd=folder)
    return execute(folder / "user", cwd=folder).stdout


def unescaped(text):
    return re.sub(rb"\\([0-7]{3})", lambda found: bytes([int(found[1], 8)]), text.encode("ascii"))


def check_ports(folder, names):
    """Each name is an input's and a size's. The output lists the inputs, so their order shows."""
    inputs = {name: [name] if i < 12 else [1] for i, name in enumerate(names)}
    model = save(folder / "m.onnx", [node("Concat", names, ["return"], axis=0)], inputs, ["return"])
    ferrule("compile", model, "-o", folder / "out", "--name", "net")
    count, want = len(names), f"{len(names) - 1}\n"
    each = range(count)
    in_c = f"""{C_INCLUDES}#include "net.h"
    int main(void) {{
      static char room[1 << 16];
      float x[] = {{{", ".join(map(str, each))}}}, y[{count}];
      ferrule_context context;
      ferrule_context_init(&context, room, sizeof room);
      if (net_main(&context, {"1, " * 12}{"".join(f"x + {i}, " for i in each)}y)) return 1;
      printf("%g\\n", y[{count - 1}]);
    }}"""
    assert run_source(folder, "c", in_c) == want
    in_cpp = f"""#include <csignal>\n#include <cstdio>\n#include "net.hpp"
    int main() {{
      float x[] = {{{", ".join(map(str, each))}}}, y[{count}];
      net::Model()({"".join(f"{{x + {i}, 1}}, " for i in each)}y);
      std::printf("%g\\n", y[{count - 1}]);
    }}"""
    assert run_source(folder, "cpp", in_cpp) == want
    arguments = "".join(f"[{i}.]," + (" &\n" if i % 10 == 0 else "") for i in each)
    in_fortran = f"""use net
    type(net_model) :: model
    real :: y({count})
    call model%init()
    call model%main({arguments} y)
    print '(i0)', nint(y({count}))
    end"""
    assert run_source(folder, "f90", in_fortran) == want


def test_hostile_texts_as_arrays_and_sizes(tmp_path):
    names = TEXTS + WORDS
    check_ports(tmp_path, names)
    package = tmp_path / "out"
    for file in ("net.h", "net.hpp", "net.f90"):
        text = (package / file).read_text("ascii").replace("\n  !     ", "")
        quoted = {unescaped(each) for each in re.findall('the model\'s "(.*)"', text)}
        assert quoted >= {as_bytes(name) for name in TEXTS if not name.isidentifier()}
    listed = json.loads((package / "manifest.json").read_text())["functions"][0]["inputs"]
    assert [port["name"] for port in listed] == [as_bytes(name).decode(errors="replace") for name in names]
    assert not set("\0\r\x1b\u202e\u2066") & set(ferrule("inspect", package).stdout)


def test_hostile_texts_in_c_source(tmp_path):
    """As the names of inputs, sizes, nodes and weights."""
    names = [*TEXTS, *WORDS, "load_f32", "v1", "workspace", "x" * 5000]
    weights = {
        f"{name}'": np.full(40, i, np.float32) + np.arange(40, dtype=np.float32)
        for i, name in enumerate(TEXTS)
    }
    nodes = [node("Concat", names, ["all"], axis=0, name="*/ #error")]
    nodes += [node("Mul", [name, "v1"], [f"y{name}"], name=name) for name in weights]
    inputs = {name: [name] if i < 12 else [1] for i, name in enumerate(names)}
    model = save(tmp_path / "m.onnx", nodes, inputs, [each.output[0] for each in nodes], weights)
    ferrule("compile", model, "-o", tmp_path / "net", "--emit", "c")
    source = """#include <stdio.h>\n#include "net.h"
    int main(void) {
      const ferrule_function_info* f = net_library()->functions[0];
      for (int i = 0; i < f->input_count; ++i) {
        for (const char* at = f->inputs[i]->name; *at; ++at) printf("%02x", (unsigned char)*at);
        printf(",");
      }
      return 0;
    }"""
    printed = run_with(tmp_path / "net", source, "cc", "-std=c99", "-pedantic", *STRICT).split(",")[:-1]
    assert printed == [as_bytes(name).split(b"\0")[0].hex() for name in names]
    assert "--dim" in execute("cc", "-E", tmp_path / "net/net_inline.h", status=1).stderr

    model = save(
        tmp_path / "m.onnx", nodes, {name: [1] for name in names}, [each.output[0] for each in nodes], weights
    )
    ferrule("compile", model, "-o", tmp_path / "net", "--emit", "c")
    execute(
        "cc",
        "-fsyntax-only",
        "-xc",
        "-",
        *STRICT,
        input=C_INCLUDES + '#include "net/net_inline.h"',
        cwd=tmp_path,
    )


def test_every_macro_and_every_word_of_our_own(tmp_path):
    tiny = save(tmp_path / "m.onnx", [node("Neg", ["x"], ["y"])], {"x": ["n"]}, ["y"])
    ferrule("compile", tiny, "-o", tmp_path / "out", "--name", "net")
    words = set()
    for file in ("net.h", "net.hpp", "net.f90"):
        code = re.sub(r"/\*.*?\*/|// [^\n]*|! [^\n]*", "", (tmp_path / "out" / file).read_text(), flags=re.S)
        words |= set(re.findall(r"[A-Za-z]\w*", code))
    for language, source in (("c", C_INCLUDES), ("c++", '#include "out/net.hpp"')):
        macros = execute("cc", "-x", language, "-D_GNU_SOURCE", "-dM", "-E", "-", input=source, cwd=tmp_path)
        found = re.findall(r"#define ([A-Za-z]\w*)", macros.stdout)
        words |= {name for name in found if not name.isupper() and not re.search(r"(32|64|128)x?$", name)}
    check_ports(tmp_path, sorted(words - {"return"}))


def test_hostile_weights_and_state(tmp_path):
    names = [name for name in TEXTS + WORDS if "ÿ" not in name]
    weights = {name: np.float32([i + 1]) for i, name in enumerate(names)}
    model = save(
        tmp_path / "w.onnx", [node("Concat", ["in", *names], ["y"], axis=0)], {"in": [1]}, ["y"], weights
    )
    ferrule("compile", model, "-o", tmp_path / "out", "--name", "net", "--weights", "separate")
    assert read_safetensors(tmp_path / "out/params.safetensors") == weights
    source = f"""#include <cstdio>\n#include "net.hpp"
    int main() {{
      float x[1] = {{}}, y[{len(names) + 1}];
      net::Model(net::Weights::load("out/params.safetensors"))(x, y);
      for (float each : y) std::printf("%g ", each);
    }}"""
    assert run_source(tmp_path, "cpp", source).split() == [str(i) for i in range(len(names) + 1)]

    names = [name for name in names if not set(name) & set("\0*")]
    nodes = [node("Add", [name, "in"], [f"next{i}"]) for i, name in enumerate(names)]
    inputs = {name: [1] for name in ["in", *names]}
    model = save(tmp_path / "s.onnx", nodes, inputs, [each.output[0] for each in nodes])
    links = [f"--state={name}=next{i}" for i, name in enumerate(names)]
    ferrule("compile", model, "-o", tmp_path / "out", "--name", "net", *links)
    source = r"""#include <cstdio>
    #include "net.hpp"
    int main() {
      float x[1] = {3};
      net::Model model;
      model(x);
      model.state().save("state");
      net::State other;
      other.restore("state");
      std::printf("%g %g %g", *other.min().data, *other.array_offsetof().data, *other.reset_2().data);
    }"""
    assert run_source(tmp_path, "cpp", source) == "3 3 3"
    assert read_safetensors(tmp_path / "state") == dict.fromkeys(names, 3)


@pytest.mark.parametrize(
    ("names", "cause"),
    [(["__metadata__", "b"], "'__metadata__'"), (["a\0b", "a\0c"], r"'a\x00c'"), (["ÿ", "b"], "UTF-8")],
)
def test_weights_that_no_file_can_hold_are_refused(names, cause, tmp_path):
    weights = {name: np.float32([i + 2, 1]) for i, name in enumerate(names)}
    model = save(tmp_path / "m.onnx", [node("Sum", ["x", *names], ["y"])], {"x": [2]}, ["y"], weights)
    assert cause in refusal("compile", model, "-o", tmp_path / "out", "--weights", "separate")
    ferrule("compile", model, "-o", tmp_path / "out")


@pytest.fixture
def doubling(tmp_path):
    nodes = [node("Mul", ["x", "w"], ["y"], name=TEXTS[2])]
    return save(tmp_path / "m.onnx", nodes, {"x": [40]}, ["y"], {"w": np.full(40, 2, "f")})


def test_signatures_whose_names_collide(doubling, tmp_path):
    negation = save(tmp_path / "n.onnx", [node("Neg", ["x"], ["y"])], {"x": [40]}, ["y"])
    names = ["f", "F", "class", "call_class", "Weights", "alloca", "init", "MAIN", "g" * 70, "g" * 71]
    options = [f"--signature={name}={negation if i % 2 else doubling}" for i, name in enumerate(names)]
    ferrule("compile", doubling, "-o", tmp_path / "out", "--name", "net", "--weights", "separate", *options)
    want = ["2", "-1"] * 5
    methods = [
        "f",
        "f_2",
        "call_class",
        "call_class_2",
        "call_Weights",
        "call_alloca",
        "init",
        "main",
        *names[8:],
    ]
    source = f"""#include <cstdio>\n#include "net.hpp"
    int main() {{
      float x[40] = {{1}}, y[40];
      net::Model model(net::Weights::load("out/params.safetensors"));
      {"".join(f'model.{method}(x, y); std::printf("%g ", y[0]);' for method in methods)}
    }}"""
    assert run_source(tmp_path, "cpp", source).split() == want
    methods = [
        "f",
        "f_2",
        "class",
        "call_class",
        "weights",
        "alloca",
        "init_2",
        "main_2",
        "g" * 56,
        "g" * 56 + "_2",
    ]
    calls = "".join(f"call model%{method}(x, y)\nprint *, nint(y(1))\n" for method in methods)
    source = f"""use net
    type(net_model) :: model
    real :: x(40) = 1, y(40)
    call model%init()
    call model%load_weights("out/params.safetensors")
    {calls}end"""
    assert run_source(tmp_path, "f90", source).split() == want


@pytest.mark.parametrize(
    ("name", "signature"), [("aligned", "alloc"), ("co", "await"), ("net", "main_WORKSPACE_BYTES")]
)
def test_symbols_that_are_taken_are_refused(name, signature, doubling, tmp_path):
    words = [
        "compile",
        doubling,
        "-o",
        tmp_path / "out",
        "--name",
        name,
        f"--signature={signature}={doubling}",
    ]
    assert f"'{name}_{signature}'" in refusal(*words)


@pytest.mark.parametrize(
    ("name", "space", "module"),
    [
        ("llvm", "llvm", "llvm"),
        ("fopen", "fopen_model", "fopen"),
        ("BUFSIZ", "BUFSIZ_model", "bufsiz"),
        ("size", "size", "module_size"),
        ("N" * 80, "N" * 80, "n" * 56),
    ],
)
def test_awkward_package_names(name, space, module, doubling, tmp_path):
    ferrule("compile", doubling, "-o", tmp_path / "out", "--name", name, "--weights", "separate")
    source = f"""#include <cstdio>\n#include "{name}.hpp"
    int main() {{
      float x[40] = {{4}}, y[40];
      {space}::Model({space}::Weights::load("out/params.safetensors"))(x, y);
      std::printf("%g", y[0]);
    }}"""
    assert run_source(tmp_path, "cpp", source, name) == "8"
    source = f"""use {module}, net => {f"{module}_model" if len(name) < 56 else f"&{chr(10)}{module}_2"}
    type(net) :: model
    real :: x(40) = 4, y(40)
    call model%init()
    call model%load_weights("out/params.safetensors")
    call model%main(x, y)
    print '(i0)', nint(y(1))
    end"""
    assert run_source(tmp_path, "f90", source, name) == "8\n"


def test_build_files_work_in_an_odd_folder(doubling, tmp_path):
    package = tmp_path / "温 度 (1) & @x@" / "my-net"
    ferrule("compile", doubling, "-o", package)
    (tmp_path / "user.c").write_text('#include "my_net.h"\nint main(void) { return !my_net_library(); }')
    (tmp_path / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.16)\nproject(user C)\nfind_package(my_net REQUIRED)\n"
        "add_executable(user user.c)\ntarget_link_libraries(user my_net::my_net)\n"
    )
    execute("cmake", "-G", "Ninja", "-B", "build", f"-DCMAKE_PREFIX_PATH={package}", cwd=tmp_path)
    execute("cmake", "--build", "build", cwd=tmp_path)
    execute("build/user", cwd=tmp_path)

    package = package.rename(tmp_path / "with space")
    script = 'eval "cc user.c $(pkg-config --cflags --libs my_net)" && ./a.out'
    execute("sh", "-c", script, cwd=tmp_path, env=os.environ | {"PKG_CONFIG_PATH": str(package)})

    package = tmp_path / os.fsdecode(b"-\xff\n\"$(x)`';,\\")
    ferrule("compile", doubling, "-o", package)
    np.savez(tmp_path / "in.npz", np.ones(40, "f"))
    np.savez(tmp_path / "want.npz", np.full(40, 2, "f"))
    ferrule("run", package, "--inputs", tmp_path / "in.npz", "--expect", tmp_path / "want.npz")
