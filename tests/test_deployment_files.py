"""The files that users deploy, against Ray's schemas, and every documented command against the parser."""

import json
import re
import shlex
import threading
import tomllib
from http.server import BaseHTTPRequestHandler, HTTPServer
from importlib.resources import files

import jsonschema
import pytest
import yaml
from packaging.requirements import Requirement
from ray.serve.schema import ServeDeploySchema
from support import ROOT, cli
from typer.main import get_command

from lengthwise import UsageError
from lengthwise.cli import app
from lengthwise.core.options import EngineOptions
from lengthwise.engines.ray.pools import Cluster, size_pools
from lengthwise.serve.launch import Layout
from lengthwise.serve.settings import ServeSettings


def loaded(name):
    return yaml.safe_load((ROOT / name).read_text())


def parse(words):
    command = get_command(app)
    while hasattr(command, "commands") and not words[0].startswith("-"):
        command, words = command.commands[words[0]], words[1:]
    given = command.make_context("lengthwise", list(words)).params
    if command.name == "submit" and not given["words"][0].endswith(".py"):
        parse(given["words"])
    return given


def test_the_launcher_file_fits_rays_schema():
    schema = json.loads((files("ray") / "autoscaler/ray-schema.json").read_text())
    jsonschema.validate(loaded("cluster/aws.yaml"), schema)


@pytest.mark.parametrize("name", ["serve/cpu.yaml", "serve/gpu.yaml"])
def test_a_serve_config_fits_rays_schema_and_ours(name):
    assert ServeDeploySchema.model_validate(loaded(name)).applications
    assert ServeSettings.of(**Layout.read(ROOT / name).args).methods


def test_the_launchers_nodes_name_an_image_and_the_head_has_a_profile_of_its_own():
    head, worker = (
        kind["node_config"] for kind in loaded("cluster/aws.yaml")["available_node_types"].values()
    )
    assert head["ImageId"] and worker["ImageId"]
    assert head["IamInstanceProfile"] != worker["IamInstanceProfile"]


@pytest.mark.parametrize("name", ["serve/cpu.yaml", "serve/gpu.yaml"])
def test_a_serve_config_repeats_the_environment_that_its_actor_options_replace(name, tiny_model):
    from lengthwise.serve import build

    ingress = build({"model": tiny_model(), "methods": ["head"]})._bound_deployment
    for deployment in loaded(name)["applications"][0]["deployments"]:
        assert deployment["ray_actor_options"]["runtime_env"] == ingress.ray_actor_options["runtime_env"]


@pytest.mark.parametrize("kind", ["cluster", "job", "service"])
def test_no_secret_of_ours_takes_the_name_of_kuberays_token(kind):
    secrets = re.findall(r"secretRef: \{name: (.*)\}", (ROOT / f"cluster/ray{kind}.yaml").read_text())
    assert secrets and loaded(f"cluster/ray{kind}.yaml")["metadata"]["name"] not in secrets


def test_the_kuberay_files_agree_and_autoscale_gpus():
    standing, job, service = (
        loaded(f"cluster/ray{kind}.yaml")["spec"] for kind in ("cluster", "job", "service")
    )
    assert standing == job["rayClusterSpec"] == service["rayClusterConfig"]
    assert yaml.safe_load(service["serveConfigV2"]) == loaded("serve/gpu.yaml")
    (group,) = standing["workerGroupSpecs"]
    assert standing["enableInTreeAutoscaling"] and group["minReplicas"] < group["maxReplicas"]

    commands = shlex.split(job["entrypoint"])[2].split("&&")
    workers = [parse(shlex.split(command)[1:]).get("workers") or 1 for command in commands]
    assert len(commands) == 4 and max(workers) == group["maxReplicas"]

    needed = map(Requirement, tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"])
    assert next(each for each in needed if each.name == "ray").specifier.contains(standing["rayVersion"])
    assert set(re.findall(r"ray:([\d.]+)", (ROOT / "cluster/Dockerfile").read_text())) == {
        standing["rayVersion"]
    }


def test_every_documented_command_parses(monkeypatch):
    monkeypatch.setenv("RAY_API_SERVER_ADDRESS", "http://127.0.0.1:8265")
    texts = [path.read_text() for path in [ROOT / "README.md", *ROOT.glob("docs/**/*.md")]]
    lines = re.findall(
        r"^(?:    |\$ )?lengthwise ([a-z].*)", "\n".join(texts).replace("\\\n", " "), re.MULTILINE
    )
    lines = [line for line in lines if line.split()[0] in get_command(app).commands]
    for command in get_command(app).commands.values():
        lines += re.findall(r"lengthwise (.*)", command.epilog)
    assert len(lines) > 50
    for line in lines:
        parse(shlex.split(line, comments=True))


def test_gpus_that_an_autoscaler_can_add_may_be_asked_for():
    growing = Cluster(cpus=4, gpus=0, nodes=1, memory=2**34, reachable={"GPU": 8})
    assert size_pools(growing, EngineOptions(workers=8, gpus_per_worker=1), wants_gpu=True).model.actors == 8
    assert size_pools(growing, EngineOptions(), wants_gpu=True).model.gpus == 1
    with pytest.raises(UsageError, match="can have 8 GPUs"):
        size_pools(growing, EngineOptions(workers=9, gpus_per_worker=1), wants_gpu=True)


def test_submit_names_a_cluster_of_another_ray_version():
    class OldDashboard(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.end_headers()
            self.wfile.write(b'{"ray_version": "2.9.0"}')

    with HTTPServer(("127.0.0.1", 0), OldDashboard) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        result = cli(
            "submit", "--dashboard", f"127.0.0.1:{server.server_port}", "--", "inspect", "x", status=1
        )
    assert "runs Ray 2.9.0" in result.stderr
