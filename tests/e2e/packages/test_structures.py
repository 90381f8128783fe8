"""Calls by nested, named members, from C, C++ and Fortran."""

import itertools
import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from device_support import on_device
from jax import export
from resident_support import save_export
from structure_support import numbers, run_with_structures

from support import ROOT, execute, ferrule, node, save_model

C_START = """#include <stdio.h>\n#include "net_structs.h"
int main(void) {
  static char room[1 << 16];
  static net_main_inputs in;
  static net_main_outputs out;
  ferrule_context context;
  ferrule_context_init(&context, room, sizeof room);
"""


def compiled(model, *flags):
    ferrule("compile", model, "-o", model.parent / "net", *flags)
    return model.parent / "net"


def check_fortran_copies_nothing(package):
    """Once a program has been built, which leaves the module of net.f90."""
    flags = ["-fsyntax-only", "-Warray-temporaries", "-Werror"]
    execute("gfortran", *flags, package / "net_structs.f90", cwd=package.parent)


def test_the_programs_of_the_page(tmp_path):
    blocks = dict(re.findall(r"```(\w+)\n(.*?)```", (ROOT / "docs/structures.md").read_text(), re.DOTALL))
    scope = {}
    exec(blocks.pop("python"), scope)
    body = {"x": np.zeros(3, np.float32), "v": np.zeros(3, np.float32)}
    save_export(tmp_path / "m", scope["step"], {"t": np.float32(0), "bodies": [body] * 2}, np.float32(0))
    ferrule("compile", tmp_path / "m", "-o", tmp_path / "sim")
    assert blocks.keys() == {"c", "cpp", "fortran"}
    for language, source in blocks.items():
        assert run_with_structures(tmp_path / "sim", language.replace("fortran", "f90"), source) == "6\n"


def random_tree(random, depth):
    """Of arrays with distinct values. Two lists in three hold equal things."""
    kind = random.integers(3) if depth else 3
    if kind == 0:
        keys = random.choice(["a", "T_e", "psi", "size", "x2", "value"], random.integers(1, 4), replace=False)
        return {str(key): random_tree(random, random.integers(depth)) for key in keys}
    if kind == 1:
        return (random_tree(random, depth - 1), np.zeros((1, 1, 1, 1), np.int16), random_tree(random, 0))
    if kind == 2:
        return [random_tree(random, depth - 1)] * random.integers(1, 4)
    return np.zeros(random.integers(1, 4, random.integers(3)), random.choice(["f4", "i4", "i2", "u1"]))


def elements(tree, in_c, in_fortran, indices=()):
    """Each element's value, and how C, C++ and Fortran reach it."""

    def subscripts(items):
        return f"({','.join(str(i + 1) for i in reversed(items))})" if items else ""

    if isinstance(tree, list):
        for i, part in enumerate(tree):
            yield from elements(part, f"{in_c}[{i}]", in_fortran, (*indices, i))
    elif isinstance(tree, dict | tuple):
        for key, part in tree.items() if isinstance(tree, dict) else enumerate(tree):
            name = key if isinstance(tree, dict) else f"item_{key}"
            yield from elements(part, f"{in_c}.{name}", f"{in_fortran}{subscripts(indices)}%{name}")
    else:
        for at in np.ndindex(tree.shape):
            in_cpp = in_c + (f"({','.join(map(str, at))})" if at else "")
            places = in_c + "".join(f"[{i}]" for i in at), in_cpp, in_fortran + subscripts((*indices, *at))
            yield int(tree[at]), dict(zip(["c", "cpp", "f90"], places, strict=True))


@pytest.mark.parametrize(("seed", "flags"), [(0, []), (1, ["--emit", "c"])])
def test_random_pytrees_are_fed_back(tmp_path, seed, flags):
    random = np.random.default_rng(seed)
    state = {f"part{i}": random_tree(random, 3) for i in range(12)} | {"many": [np.zeros(1, "f4")] * 45}
    state = jax.tree.map(lambda x: random.integers(0, 9, x.shape).astype(x.dtype), state)

    def step(state):
        steps = itertools.cycle(range(1, 30))
        return {"state": jax.tree.map(lambda x: 2 * x + next(steps), state)}

    package = compiled(save_export(tmp_path / "m", step, state), *flags)
    given = list(elements(state, "in.state", "in%state"))
    wanted = list(elements(step(step(state)["state"]), "out.result", "out%result"))

    def program(language, start, calls, show, end):
        lines = [f"{places[language]} = {value}{';' * (language != 'f90')}" for value, places in given]
        return "\n".join([start, *lines, calls, *(show % places[language] for _, places in wanted), end])

    in_c = "if (net_main_call(&context, &in, &out)) return 1;"
    in_fortran = "call net_main_call(model, in, out)"
    show = 'printf("%%d ", (int)%s);'
    sources = {
        "c": program("c", C_START, f"{in_c}\nin.state = out.result.state; {in_c}", show, "return 0; }"),
        "cpp": program(
            "cpp",
            '#include <stdio.h>\n#include "net_structs.hpp"\n'
            "int main() { net::Model model; net::Inputs in; net::Outputs out;",
            "model(in, out); in.state = out.result.state; model(in, out);",
            show,
            "}",
        ),
        "f90": program(
            "f90",
            "use net_structs\ntype(net_model) :: model\ntype(net_main_inputs) :: in\n"
            "type(net_main_outputs) :: out\ncall model%init()",
            f"{in_fortran}\nin%state = out%result%state\n{in_fortran}",
            "print *, int(%s)",
            "end",
        ),
    }
    for language, source in sources.items():
        assert numbers(run_with_structures(package, language, source)) == [value for value, _ in wanted]
    check_fortran_copies_nothing(package)


# The model's name, and the members of C and of Fortran.
NAMES = [
    ("x y", "x_y_2", "x_y_1"),
    ("x_y", "x_y", "x_y_2"),
    ("T", "T", "T_1"),
    ("t", "t", "t_2"),
    ("default", "default_", "default"),
    ("I", "I_", "I"),
    ("errno", "errno_", "errno"),
    ("Array", "Array_", "Array"),
    ("net", "net", "net"),
    ("context", "context", "context"),
    ("a", "a", "a_1"),
    ("a.b", "a_2.b", "a_2%b"),
    ("size.size_t", "size.size_t_", "size%size_t"),
    ("s.s_t", "s.s_t", "s%s_t"),
    ("s_t", "s_t", "s_t"),
    ("list.1", "list[1]", "list(:, 2)"),
    ("list.0", "list[0]", "list(:, 1)"),
    ("std", "std", "std"),
    ("k.class", "k.class_2", "k%class_1"),
    ("k.class_", "k.class_3", "k%class_2"),
    ("gap.0", "gap.item_0", "gap%item_0"),
    ("gap.2", "gap.item_2", "gap%item_2"),
    ("odd..", "odd.item.item", "odd%item%item"),
    ('*/"\\\n??/温度\0', "item", "item"),
    ("@NAME@.!$omp", "NAME.omp", "NAME%omp"),
    ("y" * 70, "y" * 70, "y" * 56 + "_1"),
    ("y" * 71, "y" * 71, "y" * 56 + "_2"),
    ("deep" + ".d" * 40, "deep" + ".d" * 31 + "_d" * 9, "deep" + "%d" * 31 + "_d" * 9),
]


def test_awkward_names_reach_their_own_arrays(tmp_path):
    names = [name for name, _, _ in NAMES]
    nodes = [node("Concat", names, ["return"], axis=0)]
    package = compiled(save_model(tmp_path / "m.onnx", nodes, {name: [1] for name in names}, ["return"]))
    count = len(names)
    setting = "".join(f"in.{member}[0] = {i};\n" for i, (_, member, _) in enumerate(NAMES))
    showing = f'for (int i = 0; i < {count}; ++i) printf("%g ", out.return_[i]);\nreturn 0; }}'
    sources = {
        "c": f"#include <complex.h>\n#include <errno.h>\n{C_START}{setting}"
        f"if (net_main_call(&context, &in, &out)) return 1;\n{showing}",
        "cpp": '#include <stdio.h>\n#include "net_structs.hpp"\nint main() {'
        f"net::Inputs in; net::Outputs out; {setting} net::Model()(in, out); {showing}",
        "f90": "use net_structs\ntype(net_model) :: model\ntype(net_main_inputs) :: in\n"
        "type(net_main_outputs) :: out\ncall model%init()\n"
        + "".join(f"in%{member} = {i}\n" for i, (_, _, member) in enumerate(NAMES))
        + "call net_main_call(model, in, out)\nprint *, out%return\nend\n",
    }
    for language, source in sources.items():
        assert numbers(run_with_structures(package, language, source)) == list(range(count))


def test_no_macro_of_the_headers_is_a_member(tmp_path):
    includes = "".join(f"#include <{name}>\n" for name in ["array", "complex", "cstring", "memory", "vector"])
    defined = execute("c++", "-std=gnu++17", "-dM", "-E", "-x", "c++", "-", input=includes).stdout
    names = [f"m.{name}" for name in re.findall(r"#define ([A-Za-z]\w*)", defined)]
    assert len(names) > 300
    nodes = [node("Add", ["total", names[0]], ["next"])]
    model = save_model(tmp_path / "m.onnx", nodes, {name: [] for name in [*names, "total"]}, ["next"])
    package = compiled(model, "--state", "total=next")
    execute("c++", "-std=gnu++17", "-fsyntax-only", "-x", "c++", package / "net_structs.hpp")


def test_sizes_that_vary(tmp_path):
    def step(state):
        first, second = state["rows"]
        edges = jnp.concatenate([first[:, 0], state["gain"][None]])
        return {"state": {"gain": state["gain"], "rows": [second * state["gain"], first]}, "edges": edges}

    rows = jax.ShapeDtypeStruct(export.symbolic_shape("cells, 2"), np.float32)
    package = compiled(save_export(tmp_path / "m", step, {"gain": np.float32(0), "rows": [rows] * 2}))
    start = {"gain": np.float32(3), "rows": list(np.float32([[[1, 2], [3, 4]], [[5, 6], [7, 8]]]))}
    result = step(step(start)["state"])
    wanted = [*result["edges"], result["state"]["rows"][0][1, 0]]

    in_cpp = """#include <cstdio>\n#include <cstdlib>\n#include "net_structs.hpp"
    int allocations = 0;
    void* operator new(std::size_t bytes) { return ++allocations, std::malloc(bytes); }
    void operator delete(void* memory) noexcept { std::free(memory); }
    void operator delete(void* memory, std::size_t) noexcept { std::free(memory); }
    template <class Action> void refuse(Action action) {
      try { action(); } catch (const ferrule::Error& error) { std::puts(error.what()); }
    }
    int main() {
      net::Model model({5});
      net::Inputs in(2);
      net::Outputs out(2), longer(3);
      in.state.gain = 3;
      in.state.rows[0] = {1, 2, 3, 4};
      in.state.rows[1] = std::vector<float>{5, 6, 7, 8};
      allocations = 0;
      model(in, out);
      in.state = out.result.state;
      model(in, out);
      if (allocations > 0) return 1;
      for (float edge : out.result.edges) std::printf("%g ", edge);
      std::printf("%g\\n", out.result.state.rows[0](1, 0));
      for_each_array(std::as_const(in), [](const char* name, auto span) {
        std::printf("%s=%d ", name, int(span.size));
      });
      std::puts("");
      refuse([&] { model(in, longer); });
      refuse([&] { in.state.rows[0] = {1, 2, 3}; });
      refuse([&] { net::Inputs negative(-1); });
      refuse([&] { net::Outputs large(6); model(net::Inputs(6), large); });
      refuse([&] { in.state.rows[1] = longer.result.state.rows[1]; model(in, out); });
    }"""
    values, visited, *errors = run_with_structures(package, "cpp", in_cpp).splitlines()
    assert numbers(values) == wanted
    assert visited.split() == ["state.gain=1", "state.rows.0=4", "state.rows.1=4"]
    causes = ["'result.edges' has the shape [4], but must have [3]", "4 elements cannot take 3"]
    causes += ["out of range", "max_cells = 5", "'state.rows["]
    assert all(cause in error for cause, error in zip(causes, errors, strict=True)), errors

    in_c = f"""{C_START}float given[2][4] = {{{{1, 2, 3, 4}}, {{5, 6, 7, 8}}}}, next[2][4], edges[3];
      in.state.gain = 3;
      for (int i = 0; i < 2; ++i) in.state.rows[i] = given[i], out.result.state.rows[i] = next[i];
      out.result.edges = edges;
      if (net_main_call(&context, 2, &in, &out)) return 1;
      in.state = out.result.state;
      if (net_main_call(&context, 2, &in, &out)) return 1;
      printf("%g %g %g %g", edges[0], edges[1], edges[2], next[0][2]);
      return 0;
    }}"""
    assert numbers(run_with_structures(package, "c", in_c)) == wanted

    in_fortran = """use net_structs
    type(net_model) :: model
    type(net_main_inputs) :: in
    type(net_main_outputs) :: out
    integer :: status
    call model%init(max_cells=5)
    call net_main_call(model, in, out, status)
    print *, status, trim(model%message())
    call net_main_allocate(in, out, cells=2)
    in%state%gain = 3
    in%state%rows = reshape([1, 2, 3, 4, 5, 6, 7, 8], [2, 2, 2])
    call net_main_call(model, in, out)
    in%state = out%result%state
    call net_main_call(model, in, out)
    print *, out%result%edges, out%result%state%rows(1, 2, 1)
    in%state%rows = reshape([1, 2, 3, 4], [2, 2, 1])
    call net_main_call(model, in, out, status)
    print *, status, trim(model%message())
    end"""
    unallocated, values, short = run_with_structures(package, "f90", in_fortran).splitlines()
    assert "3 inputs%state%rows is not allocated; call net_main_allocate" in unallocated
    assert numbers(values) == wanted
    assert "3 inputs%state%rows has the wrong bounds" in short
    check_fortran_copies_nothing(package)


def test_derivatives_signatures_and_odd_types(tmp_path):
    def loss(params, z, nothing):
        return {"total": (params["w"] ** 2).sum() * params["gain_weight"], "z": z * 1j, "nothing": nothing}

    params = {"w": np.arange(600, dtype=np.float32).reshape(20, 30), "gain_weight": np.float32(2)}
    model = save_export(tmp_path / "m", loss, params, np.complex64([1 + 2j]), np.zeros((0, 3), np.int32))
    flag = save_export(tmp_path / "flag", lambda: np.bool_(True))
    package = compiled(model, "--derive", "vjp", "--wrt", "params")
    in_cpp = """#include <cstdio>\n#include <numeric>\n#include "net_structs.hpp"
    int main() {
      net::VjpInputs in;
      net::VjpOutputs out;
      std::iota(in.params.w.begin(), in.params.w.end(), 0.0f);
      in.params.gain_weight = 2;
      in.z[0] = {1, 2};
      in.result_cotangent.total = 1;
      net::Model().vjp(in, out);
      const net::params_t& slope = out.params_cotangent;
      static_assert(sizeof slope < 100);
      std::printf("%g %g %g", slope.w(3, 4), out.result.z[0].real(), out.result.z[0].imag());
    }"""
    slope = jax.grad(lambda params: loss(params, 0, 0)["total"])(params)["w"][3, 4]
    assert numbers(run_with_structures(package, "cpp", in_cpp)) == [slope, -2, 1]

    package = compiled(model, "--signature", f"flag={flag}")
    in_c = f"""{C_START}net_flag_inputs none = {{0}};
      net_flag_outputs flag;
      in.z[0][1] = 2;
      if (net_main_call(&context, &in, &out) || net_flag_call(&context, &none, &flag)) return 1;
      printf("%g %d", out.result.z[0][0], flag.result);
      return 0;
    }}"""
    assert run_with_structures(package, "c", in_c) == "-2 1"
    in_fortran = """use net_structs
    type(net_model) :: model
    type(net_flag_inputs) :: none
    type(net_flag_outputs) :: flag
    call model%init()
    call net_flag_call(model, none, flag)
    print *, flag%result
    end"""
    assert run_with_structures(package, "f90", in_fortran).split() == ["T"]


@pytest.mark.parametrize("rows", [2, "n"])
def test_an_output_that_lies_dense_by_its_data_has_one_axis(tmp_path, rows):
    package = compiled(
        save_model(tmp_path / "m.onnx", [node("NonZero", ["x"], ["y"])], {"x": [rows, 2]}, ["y"])
    )
    sizes, limits = ("(2)", "{2}") if rows == "n" else ("", "{}")
    source = f"""#include <cstdio>\n#include "net_structs.hpp"
    int main() {{
      net::Model model(net::Limits{limits});
      net::Inputs in{sizes};
      net::Outputs out{sizes};
      in.x = {{0, 1, 1, 1}};
      model(in, out);
      for (int i = 0; i < 2 * model.output_sizes()[0]; ++i) std::printf("%d ", int(out.y[i]));
    }}"""
    assert numbers(run_with_structures(package, "cpp", source)) == list(
        np.ravel(np.nonzero([[0, 1], [1, 1]]))
    )


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_the_state_as_a_structure(tmp_path, device):
    def step(state, x):
        return {"count": state["count"] + 1, "sums": [each + x for each in state["sums"]]}

    state = {"count": np.int32(7), "sums": [np.float32([1, 2]), np.float32([3, 4])]}
    np.savez(tmp_path / "in.npz", *jax.tree.leaves(state), np.float32(9))
    flags = ["--state", "state=result", "--initial-state", tmp_path / "in.npz", "--device", device]
    package = compiled(save_export(tmp_path / "m", step, state, np.float32(0)), *flags)
    sources = {
        "c": f"""{C_START}net_state_values values;
          {"context.host_arrays = 1; if (net_device_open(&context, 0)) return 1;" * (device != "cpu")}
          if (net_read_state(&context, &values) == FERRULE_OK) return 2;
          if (net_state_create(&context, &context.state) || net_read_state(&context, &values)) return 3;
          values.state.sums[1][0] *= 10;
          in.x = 0.5f;
          if (net_write_state(&context, &values) || net_main_call(&context, &in, &out)) return 4;
          if (net_read_state(&context, &values)) return 5;
          printf("%d %g %g", values.state.count, values.state.sums[0][1], values.state.sums[1][0]);
          return 0;
        }}""",
        "cpp": """#include <cstdio>\n#include "net_structs.hpp"
        int main() {
          net::Model model;
          net::StateValues values;
          net::Outputs out;
          model.read_state(values);
          values.state.sums[1][0] *= 10;
          model.write_state(values);
          model(net::Inputs{0.5f}, out);
          model.read_state(values);
          std::printf("%d %g %g", values.state.count, values.state.sums[0][1], values.state.sums[1][0]);
        }""",
        "f90": """use net_structs
        type(net_model) :: model
        type(net_state_values) :: values
        type(net_main_outputs) :: out
        integer :: status
        call model%init()
        call net_read_state(model, values, status)
        if (status == 0) error stop
        call model%create_state()
        call net_read_state(model, values)
        values%state%sums(1, 2) = 10 * values%state%sums(1, 2)
        call net_write_state(model, values)
        call net_main_call(model, net_main_inputs(x=0.5), out)
        call net_read_state(model, values)
        print *, values%state%count, values%state%sums(2, 1), values%state%sums(1, 2)
        end""",
    }
    for language, source in sources.items():
        assert numbers(run_with_structures(package, language, source, env=on_device())) == [8, 2.5, 30.5]


def test_large_arrays_are_allocatable_in_fortran(tmp_path):
    nodes = [node("Add", ["total", "x"], ["next"])]
    model = save_model(tmp_path / "m.onnx", nodes, {"total": [500, 600], "x": [500, 600]}, ["next"])
    source = """use net_structs
    type(net_model) :: model
    type(net_main_inputs) :: in
    type(net_main_outputs) :: out
    type(net_state_values) :: values
    integer :: status(3)
    call model%init()
    call model%create_state()
    call net_main_call(model, in, out, status(1))
    call net_write_state(model, values, status(2))
    call net_main_allocate(in, out)
    in%x(600, 2) = 7
    call net_main_call(model, in, out)
    call net_read_state(model, values)
    print *, values%total(600, 2), sum(values%total)
    values%total = transpose(values%total)
    call net_write_state(model, values, status(3))
    print *, status
    end"""
    package = compiled(model, "--state", "total=next")
    assert numbers(run_with_structures(package, "f90", source)) == [7, 7, 3, 3, 3]


def test_a_structure_that_was_moved_from_can_be_used_again(tmp_path):
    nodes = [node("Add", ["total", "x"], ["next"])]
    model = save_model(tmp_path / "m.onnx", nodes, {"total": [999], "x": [999]}, ["next"])
    source = """#include <cstdio>\n#include "net_structs.hpp"
    int main() {
      net::Model model;
      net::Inputs in;
      net::Outputs out;
      net::StateValues now;
      std::vector<net::StateValues> log;
      in.x.fill(2);
      for (int i = 0; i < 3; ++i) {
        model(in, out);
        model.read_state(now);
        log.push_back(std::move(now));
      }
      for (const auto& each : log) std::printf("%g ", each.total[998]);
    }"""
    package = compiled(model, "--state", "total=next")
    assert numbers(run_with_structures(package, "cpp", source)) == [2, 4, 6]


def test_a_key_that_ends_like_a_role_stays_in_a_jacobian(tmp_path):
    model = save_export(tmp_path / "m", lambda p: p["fc_weight"] * 3, {"fc_weight": np.float32(1)})
    source = f"""{C_START}net_jacobian_inputs at = {{0}};
      net_jacobian_outputs blocks;
      (void)in, (void)out;
      if (net_jacobian_call(&context, &at, &blocks)) return 1;
      printf("%g", blocks.dresult_dp.fc_weight);
      return 0;
    }}"""
    assert run_with_structures(compiled(model, "--derive", "jacobian"), "c", source) == "3"
