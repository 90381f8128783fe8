"""Launch lines that were written for TensorFlow Serving."""

import socket

import pytest
from grpc_support import Client
from serve_support import Server

from support import ferrule, refusal

HARMLESS = """enable_batching batching_parameters_file=/a enable_per_model_batching_parameters
    num_load_threads=2 num_unload_threads=2 max_num_load_retries=0 load_retry_interval_micros=-1
    flush_filesystem_caches=false tensorflow_session_parallelism=1 tensorflow_session_config_file=/a
    tensorflow_intra_op_parallelism=1 tensorflow_inter_op_parallelism=1 platform_config_file=
    per_process_gpu_memory_fraction=0.5 grpc_max_threads=4 enable_model_warmup=true enable_profiler=false
    num_request_iterations_for_warmup=1 remove_unused_fields_from_bundle_metagraph num_tflite_pools=1
    num_tflite_interpreters_per_pool=1 enable_signature_method_name_check xla_cpu_compilation_enabled=true
    xla_gpu_compilation_enabled thread_pool_factory_config_file=/a mixed_precision=bfloat16
    skip_initialize_tpu enable_grpc_healthcheck_service"""
UNUSED = """use_alts_credentials=false prefer_tflite_model=false saved_model_tags=serve model_config_file=
    monitoring_config_file= grpc_channel_arguments= grpc_socket_path= rest_api_enable_cors_support=false"""


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def test_flags_that_change_nothing(net):
    flags = [f"--{flag}" for flag in (HARMLESS + " " + UNUSED).split()]
    with Server("--model_name=first", f"--model_base_path={net}", *flags, "--model_name=last") as server:
        assert server.predict("last", inputs=[[1, 1]]) == {"outputs": [[2, 2]]}
        assert (
            "Access-Control-Allow-Origin"
            not in server.send("OPTIONS", "/v1/models/last:predict", 405).headers
        )
        for flag in HARMLESS.split():
            assert f"--{flag.split('=')[0]} has no effect" in server.log()
    assert ferrule("serve", "--version").stdout == ferrule("--version").stdout


def test_an_empty_flag_does_not_take_the_next_word(net):
    with Server("--model_name=", "--monitoring_config_file=", net) as server:
        assert server.predict("net", inputs=[[1, 1]]) == {"outputs": [[2, 2]]}


@pytest.mark.parametrize(
    "flag",
    ["--use_alts_credentials", "--prefer_tflite_model=true", "--saved_model_tags=gpu", "--ssl_config_file="],
)
def test_flags_that_stop_the_start(net, flag):
    assert flag.split("=")[0] in ferrule("serve", net, flag, "--grpc-port=0", status=2).stderr


def test_which_port_is_which(net):
    port = free_port()
    with (
        Server(net, port=[f"--port={port}", "--rest_api_port=0"]) as server,
        Client(f"127.0.0.1:{port}") as client,
    ):
        assert client.gain() == 2
        assert "--host 0.0.0.0" in server.log()
    for words in (
        ["--port", str(port)],
        [f"--rest_api_port={port}"],
        [f"--port={port}", f"--rest_api_port={port}"],
    ):
        with Server(net, "--host", "127.0.0.1", port=words) as server:
            assert (server.port, server.grpc_address) == (port, None)
            assert "--host 0.0.0.0" not in server.log()
    for words in (["--port=1", "--grpc-port=1"], ["--port=1", "--rest_api_port=2", "--grpc-port=3"]):
        assert "--grpc-port" in ferrule("serve", net, *words, status=2).stderr


@pytest.mark.parametrize(
    "word", ["gs://a/net", "--model_base_path=s3://a/net", "--model_config_file=gs://a/b"]
)
def test_a_bucket_is_refused_at_once(word):
    assert "only local paths" in refusal("serve", word)


def test_pages_of_other_origins(net):
    with Server(net, "--rest_api_enable_cors_support", "--token", "s3cret") as server:
        path, origin = "/v1/models/net:predict", {"Origin": "https://example.org"}
        allowed = server.send("OPTIONS", path, headers=origin).headers
        assert "POST" in allowed["Access-Control-Allow-Methods"]
        assert {"Authorization", "Content-Type"} < set(allowed["Access-Control-Allow-Headers"].split(", "))
        for status, headers in ((401, origin), (200, origin | {"Authorization": "Bearer s3cret"})):
            reply = server.send("POST", path, status, headers=headers, json={"inputs": [[1, 1]]})
            assert reply.headers["Access-Control-Allow-Origin"] == "*"


def test_letter_case_a_path_for_metrics_and_a_timeout(net, slow, tmp_path):
    config = tmp_path / "monitoring.config"
    config.write_text('prometheus_config { enable: true, path: "/our/Figures" }')
    with Server(net, slow, f"--monitoring_config_file={config}", "--rest_api_timeout_in_ms=500") as server:
        assert server.post("/V1/Models/net/Versions/1:Predict", json={"inputs": [[1, 1]]}) == {
            "outputs": [[2, 2]]
        }
        assert server.get("/v1/MODELS/net/Metadata")["model_spec"]["name"] == "net"
        server.get("/v1/models/NET", status=404)
        assert "ferrule_live_version" in server.send("GET", "/our/Figures").text
        late = server.post("/v1/models/slow:predict", json={"inputs": 70}, status=504)
        assert "--rest_api_timeout_in_ms" in late["error"]
