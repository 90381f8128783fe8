"""A package for a GPU, through NAME.hpp, NAME.f90, CMake and the server."""

import json
import os
import re
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import requests
from device_support import STAND_IN, on_device
from serve_support import Server, make_package, make_scaler

from support import ROOT, execute, ferrule, node, refusal, save_model

GAIN = np.float32([2, -3])
X = np.float32([[1, 2], [3, 4], [5, 6]])
STEP = (X * GAIN).sum(0)
RESIDENT = ("--weights", "separate", "--state", "total=next")
DRIVER = STAND_IN / "libcuda.so.1"
FORTRAN = ("gfortran", "-std=f2018", "-Wall", "-Werror", "-fcheck=all")


def make_summer(folder, device, flags=RESIDENT):
    """`total` gains the sum of the rows of `gain * x`, and y is `gain * x` plus that new total."""
    nodes = [
        node("Mul", ["x", "gain"], ["scaled"]),
        node("Constant", [], ["axes"], value_ints=[0]),
        node("ReduceSum", ["scaled", "axes"], ["sum"], keepdims=0),
        node("Add", ["total", "sum"], ["next"]),
        node("Add", ["scaled", "next"], ["y"]),
    ]
    inputs = {"total": [2], "x": ["n", 2]}
    return make_package(folder, nodes, inputs, ["next", "y"], {"gain": GAIN}, ("--device", device, *flags))


def result_of_call(number):
    return list((X * GAIN + number * STEP).ravel())


@pytest.fixture(scope="module")
def packages(tmp_path_factory):
    folder = tmp_path_factory.mktemp("devices")
    return {device: make_summer(folder / device, device) for device in ("cpu", "cuda", "opencl")}


def build(folder, package, name, source, *libraries):
    (folder / name).write_text(source)
    if name.endswith(".f90"):
        words = [*FORTRAN, package / "net.f90"]
    else:
        words = ["c++", "-std=c++17", "-Wall", "-Wextra", "-Wshadow", "-Werror", "-I", package]
    execute(*words, name, package / "libnet.a", *libraries, "-ldl", "-lpthread", "-o", "main", cwd=folder)
    return folder / "main"


def run(program, package, **settings):
    """The numbers on each line that it prints, and the driver's counts at its end."""
    counts = program.parent / "counts.json"
    counts.write_text("{}")
    environment = on_device(FERRULE_STAND_IN_COUNTS=str(counts), **settings)
    lines = execute(program, cwd=package, env=environment).stdout.splitlines()
    return [[float(word) for word in line.split()] for line in lines], json.loads(counts.read_text())


CPP_START = """
#include <cstdio>
#include "net.hpp"
const std::vector<float> x{1, 2, 3, 4, 5, 6};
std::vector<float> y(6);
void show(net::Span<const float> values) {
  for (int i = 0; i < values.size; ++i) std::printf("%g ", values.data[i]);
  std::puts("");
}
"""


@pytest.mark.parametrize("device", ["cpu", "cuda", "opencl"])
def test_a_cpp_program_for_the_cpu_works_unchanged(packages, device, tmp_path):
    source = """
int main() try {
  net::Model model(net::Weights::load("params.safetensors"), {3});
  model(x, y);
  show(y);
  net::Model copy = model;
  copy.set_weights(net::Weights::load("params.safetensors"));
  copy(3, x.data(), y.data());
  show(y);
  model.state().total().data[0] += 100;
  model(x, y);
  show({model.state().total().data, 2});
  model.state() = net::State();
  model(x, y);
  show(y);
} catch (const ferrule::Error& error) {
  std::fputs(error.what(), stderr);
  return 3;
}
"""
    program = build(tmp_path, packages[device], "main.cpp", CPP_START + source)
    lines, counts = run(program, packages[device])
    assert lines == [
        result_of_call(1),
        result_of_call(2),
        [100 + 2 * STEP[0], 2 * STEP[1]],
        result_of_call(1),
    ]
    if device == "cuda":
        assert counts["launches"] > 0
        assert (counts["live_bytes"], counts["live_modules"], counts["retained"]) == (0, 0, 0)
        failed = execute(program, cwd=packages[device], env=on_device(FERRULE_STAND_IN_DEVICES="0"), status=3)
        assert "net: CUDA has no device" in failed.stderr


def test_cpp_calls_with_device_arrays_on_the_chosen_device(packages, tmp_path):
    source = """
extern "C" {
int64_t ferrule_stand_in_count(const char*);
int cuCtxPushCurrent_v2(void*), cuStreamCreate(void**, unsigned);
int cuStreamBeginCapture_v2(void*, int), cuStreamEndCapture(void*, void**);
int cuGraphInstantiateWithFlags(void**, void*, unsigned long long), cuGraphLaunch(void*, void*);
}
int64_t slow_work() {
  int64_t sum = 0;
  for (const char* name : {"uploads", "downloads", "allocations", "waits"})
    sum += ferrule_stand_in_count(name);
  return sum;
}
int main() {
  const net::Device gpu(1);
  net::Model first(net::Weights::load("params.safetensors", gpu), {3});
  void *stream, *graph, *runnable;
  if (cuCtxPushCurrent_v2(gpu.get()->context) || cuStreamCreate(&stream, 1)) return 1;
  const auto in = gpu.allocate<float>(6), out = gpu.allocate<float>(6);
  gpu.upload(in.get(), x.data(), 6);
  first.use_device_arrays(stream);
  float total[2] = {0, 0};
  first.state().read_total(total);
  net::Model model = first;
  const int64_t before = slow_work();
  first(3, in.get(), out.get());
  model({in.get(), 6}, {out.get(), 6});
  if (cuStreamBeginCapture_v2(stream, 0)) return 1;
  model(3, in.get(), out.get());
  if (cuStreamEndCapture(stream, &graph) || cuGraphInstantiateWithFlags(&runnable, graph, 0)) return 1;
  if (cuGraphLaunch(runnable, stream) || cuGraphLaunch(runnable, stream)) return 1;
  std::printf("%d %d\\n", int(slow_work() - before), model.device().get()->index);
  gpu.download(y.data(), out.get(), 6, stream);
  show(y);
  first.state().read_total(total);
  show(total);
  try {
    model(x, y);
  } catch (const ferrule::Error& error) {
    std::printf("%d\\n", std::strstr(error.what(), "'x' is not in the memory of") != nullptr);
  }
  model.use_host_arrays();
  model.state().write_total(total);
  model(x, y);
  show(y);
}
"""
    program = build(tmp_path, packages["cuda"], "main.cpp", CPP_START + source, DRIVER)
    lines, counts = run(program, packages["cuda"], FERRULE_STAND_IN_DEVICES="2")
    assert lines == [[0, 1], result_of_call(3), list(STEP), [1], result_of_call(2)]
    assert counts["live_bytes"] == 0


@pytest.mark.parametrize("device", ["cuda", "opencl"])
def test_the_host_reaches_the_state_after_its_last_call_on_any_stream(packages, device, tmp_path):
    """OpenCL's queue is held up at each call. The stand-in runs work at once, so it shows no race."""
    streams = {
        "cuda": """
extern "C" int cuCtxPushCurrent_v2(void*), cuStreamCreate(void**, unsigned);
void* make_stream(ferrule_device* device) {
  void* stream = nullptr;
  cuCtxPushCurrent_v2(device->context), cuStreamCreate(&stream, 1);
  return stream;
}
std::thread hold_up(ferrule_device*, void*) { return std::thread([] {}); }
""",
        "opencl": """
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
void* make_stream(ferrule_device* device) {
  cl_device_id id;
  clGetCommandQueueInfo(cl_command_queue(device->queue), CL_QUEUE_DEVICE, sizeof id, &id, nullptr);
  return clCreateCommandQueue(cl_context(device->context), id, 0, nullptr);
}
std::thread hold_up(ferrule_device* device, void* stream) {
  cl_event event = clCreateUserEvent(cl_context(device->context), nullptr);
  clEnqueueBarrierWithWaitList(cl_command_queue(stream), 1, &event, nullptr);
  return std::thread([event] {
    std::this_thread::sleep_for(std::chrono::milliseconds(300));
    clSetUserEventStatus(event, CL_COMPLETE);
  });
}
""",
    }
    source = """
int main() {
  const auto model = ferrule::Model::load(".");
  const ferrule::Device& gpu = model.device();
  void* stream = make_stream(gpu.open());
  const auto in = gpu.allocate(24), out = gpu.allocate(24);
  gpu.upload(in.get(), x.data(), 24);
  auto call = model.prepare_on_device({{(float*)in.get(), {3, 2}}}, {{(float*)out.get(), {3, 2}}}, stream);
  float total[2];
  for (int way = 0; way < 4; ++way) {
    std::thread holder = hold_up(gpu.open(), stream);
    call();
    if (way == 0) model.state().read(0, total);
    if (way == 1) model.state().reset(), gpu.wait(stream), model.state().read(0, total);
    if (way == 2) model({{x.data(), {3, 2}}}), model.state().read(0, total);
    if (way == 3) std::memcpy(total, model.state().array(0).data, sizeof total);
    holder.join();
    show(total);
  }
}
"""
    text = CPP_START + "#include <thread>\n#include <ferrule/model.hpp>\n" + streams[device] + source
    library = DRIVER if device == "cuda" else "-lOpenCL"
    program = build(tmp_path, packages[device], "main.cpp", text, "-I", ROOT / "include", library)
    assert run(program, packages[device])[0] == [list(STEP * calls) for calls in (1, 0, 2, 3)]


FORTRAN_START = """
program main
  use, intrinsic :: iso_c_binding
  use net
  implicit none
  type(net_model) :: model
  real, target :: x(2, 3) = reshape([1, 2, 3, 4, 5, 6], [2, 3]), y(2, 3)
  integer :: status
"""


@pytest.mark.parametrize("device", ["cpu", "cuda", "opencl"])
def test_a_fortran_program_for_the_cpu_works_unchanged(packages, device, tmp_path):
    source = """
  type(net_model) :: other
  call model%load_weights("params.safetensors", status)
  if (status /= 0) error stop trim(model%message())
  call model%init(max_n=3)
  call model%create_state()
  call model%main(x, y)
  call model%main(x, y)
  print *, y
  call other%init(3)
  other%context%weights = model%context%weights
  call other%create_state()
  call other%main(x, y)
  print *, y
end program
"""
    program = build(tmp_path, packages[device], "main.f90", FORTRAN_START + source)
    lines, counts = run(program, packages[device])
    assert lines == [result_of_call(2), result_of_call(1)]
    if device == "cuda":
        assert counts["live_modules"] == 1
        failed = execute(
            program, cwd=packages[device], env=on_device(FERRULE_STAND_IN_CAPABILITY="61"), status=1
        )
        assert "is too old" in failed.stderr


def test_fortran_calls_with_device_arrays_on_the_chosen_device(packages, tmp_path):
    source = """
  interface
    integer(c_int64_t) function counted(name) bind(c, name="ferrule_stand_in_count")
      import
      character(kind=c_char) :: name(*)
    end function
  end interface
"""
    functions = {
        "cuDevicePrimaryCtxRetain": ["type(c_ptr)", "integer(c_int), value"],
        "cuCtxPushCurrent_v2": ["type(c_ptr), value"],
        "cuStreamCreate": ["type(c_ptr)", "integer(c_int), value"],
        "cuMemAlloc_v2": ["type(c_ptr)", "integer(c_size_t), value"],
        "cuMemcpyHtoD_v2": ["type(c_ptr), value", "type(c_ptr), value", "integer(c_size_t), value"],
        "cuMemcpyDtoH_v2": ["type(c_ptr), value", "type(c_ptr), value", "integer(c_size_t), value"],
        "cuStreamBeginCapture_v2": ["type(c_ptr), value", "integer(c_int), value"],
        "cuStreamEndCapture": ["type(c_ptr), value", "type(c_ptr)"],
        "cuGraphInstantiateWithFlags": ["type(c_ptr)", "type(c_ptr), value", "integer(c_int64_t), value"],
        "cuGraphLaunch": ["type(c_ptr), value", "type(c_ptr), value"],
    }
    for name, kinds in functions.items():
        declared = dict(zip("abc", kinds, strict=False))
        source += f'interface\ninteger(c_int) function {name}({", ".join(declared)}) bind(c, name="{name}")\n'
        source += "import\n" + "".join(f"{kind} :: {each}\n" for each, kind in declared.items())
        source += "end function\nend interface\n"
    source += """
  type(c_ptr) :: context, stream, input, output, graph, runnable
  integer(c_int64_t) :: before
  call model%open_device(1)
  call model%init(max_n=3)
  call model%load_weights("params.safetensors")
  call model%create_state()
  call check(cuDevicePrimaryCtxRetain(context, 1))
  call check(cuCtxPushCurrent_v2(context))
  call check(cuStreamCreate(stream, 1))
  call check(cuMemAlloc_v2(input, c_sizeof(x)))
  call check(cuMemAlloc_v2(output, c_sizeof(y)))
  call check(cuMemcpyHtoD_v2(input, c_loc(x), c_sizeof(x)))
  call model%main_on_device(3, input, output, status=status)
  print *, merge(1, 0, status /= 0 .and. index(model%message(), "call create_workspace") > 0)
  call model%create_workspace()
  before = slow_work()
  call model%main_on_device(3, input, output)
  call check(cuStreamBeginCapture_v2(stream, 0))
  call model%main_on_device(n=3, x=input, y=output, stream=stream)
  call check(cuStreamEndCapture(stream, graph))
  call check(cuGraphInstantiateWithFlags(runnable, graph, 0_c_int64_t))
  call check(cuGraphLaunch(runnable, stream))
  call check(cuGraphLaunch(runnable, stream))
  print *, slow_work() - before
  call model%wait(stream)
  call check(cuMemcpyDtoH_v2(c_loc(y), output, c_sizeof(y)))
  print *, y
  call model%main_on_device(3, c_loc(x), output, stream, status)
  print *, status
  call model%main(x, y)
  print *, y
  call model%release_workspace()
  call model%release_state()
  call model%release_weights()
  call model%close_device()
contains
  subroutine check(code)
    integer(c_int), intent(in) :: code
    if (code /= 0) error stop "the driver refused"
  end subroutine
  integer(c_int64_t) function slow_work()
    slow_work = counted("uploads" // c_null_char) + counted("downloads" // c_null_char) + &
                counted("allocations" // c_null_char) + counted("waits" // c_null_char)
  end function
end program
"""
    program = build(tmp_path, packages["cuda"], "main.f90", FORTRAN_START + source, DRIVER)
    lines, counts = run(program, packages["cuda"], FERRULE_STAND_IN_DEVICES="2")
    bad_array = 3
    assert lines == [[1], [0], result_of_call(3), [bad_array], result_of_call(4)]
    assert (counts["live_bytes"], counts["live_modules"]) == (X.nbytes * 2, 0)


@pytest.mark.parametrize("device", ["cuda", "opencl"])
def test_the_programs_of_the_manual(tmp_path, device):
    package = tmp_path / "eos"
    ferrule("compile", ROOT / "examples/equation_of_state/model.onnx", "-o", package, "--device", device)
    programs = re.findall(r"```(c|cpp)\n(.*?)```", (ROOT / "docs/gpu.md").read_text(), re.DOTALL)
    assert len(programs) == 2
    for _, source in programs:
        (tmp_path / "main.cpp").write_text(source)
        execute(
            "c++", "-std=c++20", "-I", package, "main.cpp", package / "libeos.a", "-o", "main", cwd=tmp_path
        )
        # Fully ionised hydrogen at 1e-3 kg/m^3 and 1e5 K is an ideal gas of twice the particles.
        assert run(tmp_path / "main", package)[0] == [
            [pytest.approx(np.log10(2 * 8249 * 1e-3 * 1e5), abs=0.02)]
        ]


def test_names_that_a_gpu_takes(tmp_path):
    nodes = [node("Neg", ["Device"], ["next"]), node("Neg", ["stream"], ["int"])]
    inputs = {"Device": [2], "stream": ["stream", 2]}
    model = save_model(tmp_path / "net.onnx", nodes, inputs, ["next", "int"])
    words = ["compile", model, "-o", tmp_path / "net", "--state", "Device=next"]
    ferrule(*words, "--signature", f"device_wait={model}")
    said = refusal(*words, "--device", "cuda", "--signature", f"device_wait={model}")
    assert "'device_wait' cannot name a signature with --device" in said
    names = ["Device", "use_device_arrays", "wait", "main_on_device"]
    ferrule(*words, "--device", "cuda", *(f"--signature={name}={model}" for name in names))
    execute("c++", "-std=c++17", "-Wall", "-Werror", "-fsyntax-only", "-x", "c++", tmp_path / "net/net.hpp")
    execute(*FORTRAN, "-fsyntax-only", tmp_path / "net/net.f90", cwd=tmp_path)


def test_inspect_and_the_build_files_tell_of_the_device(packages):
    assert "\ndevice     cuda\n" in ferrule("inspect", packages["cuda"]).stdout
    assert "\ndevice " not in ferrule("inspect", packages["cpu"]).stdout
    environment = {**os.environ, "PKG_CONFIG_PATH": str(packages["cuda"])}
    assert execute("pkg-config", "--libs", "net", env=environment).stdout.split()[-2:] == [
        "-ldl",
        "-lpthread",
    ]


def test_cmake_compiles_for_a_device(tmp_path):
    save_model(
        tmp_path / "model.onnx", [node("Mul", ["x", "gain"], ["y"])], {"x": ["n", 2]}, ["y"], {"gain": GAIN}
    )
    (tmp_path / "main.cpp").write_text(
        CPP_START + "int main() { net::Model({3}, net::Device(0))(x, y), show(y); }"
    )
    (tmp_path / "FerruleConfig.cmake").write_bytes((ROOT / "cmake/FerruleConfig.cmake").read_bytes())
    (tmp_path / "FerruleTargets.cmake").write_text(f"""
add_executable(Ferrule::command IMPORTED)
add_library(Ferrule::ferrule SHARED IMPORTED)
set_property(TARGET Ferrule::command PROPERTY IMPORTED_LOCATION "{ROOT}/build/bin/ferrule")
set_property(TARGET Ferrule::ferrule PROPERTY IMPORTED_LOCATION "{ROOT}/build/lib/libferrule.so")
""")
    (tmp_path / "CMakeLists.txt").write_text("""
cmake_minimum_required(VERSION 3.16)
project(user CXX)
set(CMAKE_CXX_STANDARD 17)
find_package(Ferrule REQUIRED PATHS ${PROJECT_SOURCE_DIR} NO_DEFAULT_PATH)
ferrule_add_model(net model.onnx DEVICE cuda)
add_executable(main main.cpp)
target_link_libraries(main PRIVATE net)
""")
    execute("cmake", "-S", tmp_path, "-B", tmp_path / "build", "-G", "Ninja")
    assert "-ldl" in execute("cmake", "--build", tmp_path / "build", "--verbose").stdout
    lines, counts = run(tmp_path / "build/main", tmp_path)
    assert lines == [result_of_call(0)] and counts["launches"] > 0


@pytest.mark.parametrize("device", ["cuda", "opencl"])
def test_several_workers_serve_one_device(packages, device):
    with Server(packages[device], "--model_name", "net", "--workers", "4", env=on_device()) as server:

        def predict(rows):
            x = np.tile(X, (rows, 1))
            with requests.Session() as session:
                session.trust_env = False
                address = f"http://{server.address}/v1/models/net:predict"
                answer = session.post(address, json={"inputs": x.tolist()}, timeout=60).json()
            return answer == {"outputs": (x * GAIN + rows * STEP).tolist()}

        with ThreadPoolExecutor(4) as pool:
            assert all(pool.map(predict, range(1, 25)))


def test_the_server_tells_the_faults_of_a_device(tmp_path):
    package = make_scaler(tmp_path / "net", 2, ("--device", "cuda"))
    said = refusal("serve", package, "--port", "0", env=on_device(FERRULE_STAND_IN_DEVICES="0"))
    assert str(package) in said and "CUDA has no device" in said
    for setting, status, cause in [
        ({"FERRULE_STAND_IN_MEMORY": "4096"}, 503, "has no room for"),
        ({"FERRULE_STAND_IN_FAULT": "1"}, 500, "CUDA reported an error"),
    ]:
        with Server(package, env=on_device(**setting)) as server:
            answer = server.post("/v1/models/net:predict", json={"inputs": [[1, 2]] * 1000}, status=status)
            assert cause in answer["error"]
