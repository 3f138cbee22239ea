"""Each installation method, run outside the checkout."""

import os
import re
import shutil
import subprocess
import sys
import zipfile

import pytest

from support import bundled
from tools.project import ROOT
from tools.server import run_server

DIRECTORY_NAMES = ["ComfyUI-TAG", "comfyui_tag", "ComfyUI-TAG-main", "ComfyUI-TAG-1.0.0"]


def run_checked(*command, **options):
    result = subprocess.run(command, capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """A temporary Git repository with a copy of the working tree."""
    directory = tmp_path_factory.mktemp("repository")
    for name in run_checked("git", "ls-files", "--cached", "--others", "--exclude-standard", cwd=ROOT).splitlines():
        if (ROOT / name).exists():
            (directory / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, directory / name)
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid", "-c", "commit.gpgsign=false"]
    for command in (["init"], ["add", "."], [*identity, "commit", "-m", "Test"]):
        run_checked("git", *command, cwd=directory)
    return directory


@pytest.fixture
def base_directory(tmp_path):
    bundled.install_test_nodes(tmp_path)
    return tmp_path


def assert_pack_works(base_directory, names=(bundled.PACK_NAME,)):
    with run_server(base_directory) as server:
        assert "IMPORT FAILED" not in server.read_log().partition("Import times for custom nodes")[2]
        templates = server.send_request("GET", "/workflow_templates")
        for name in names:
            assert sorted(templates[name]) == bundled.WORKFLOW_NAMES
            assert server.send_request("GET", f"/api/workflow_templates/{name}/tag_sdxl.jpg")
            assert b"registerExtension" in server.send_request("GET", f"/extensions/{name}/tag.js")
            assert b"`eta`" in server.send_request("GET", f"/extensions/{name}/docs/TAGSampler.md")
        (report,) = server.run_prompt(bundled.shrink_prompt(bundled.load_api_workflow("tag_sdxl"))).get_events(
            "tag.report"
        )
        assert "acted on" in report["text"]


def test_clone_under_each_common_directory_name(repository, base_directory):
    for name in DIRECTORY_NAMES:
        run_checked("git", "clone", repository, base_directory / "custom_nodes" / name)
    assert_pack_works(base_directory, DIRECTORY_NAMES)


def test_registry_archive(repository, base_directory):
    """The registry packs the tracked files that .comfyignore does not exclude."""
    pack = base_directory / "custom_nodes" / bundled.PACK_NAME
    shutil.copytree(repository, pack, ignore=shutil.ignore_patterns(".git"))
    for name in run_checked("git", "ls-files", "-ci", "--exclude-from=.comfyignore", cwd=repository).splitlines():
        (pack / name).unlink()
    assert sum(path.stat().st_size for path in pack.rglob("*") if path.is_file()) < 1e6
    assert_pack_works(base_directory)


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_pip_and_the_link_command(repository, base_directory, source):
    requirement, site = f"git+{repository.as_uri()}", base_directory / "site-packages"
    if source == "wheel":
        run_checked("git", "clone", repository, base_directory / "source")
        run_checked(sys.executable, "-m", "build", "--outdir", base_directory, base_directory / "source")
        (requirement,) = base_directory.glob("*.whl")
        assert not any("/tests/" in name for name in zipfile.ZipFile(requirement).namelist())
    run_checked(sys.executable, "-m", "pip", "install", "--target", site, requirement)
    assert all(name.startswith(("comfyui_tag", "tangential")) for name in os.listdir(site)), (
        "pip installed a dependency, such as torch"
    )

    subprocess_options = {"cwd": base_directory, "env": os.environ | {"PYTHONPATH": str(site)}}
    script = "import torch; from comfyui_tag.nodes.core import amplify_step as rule;"
    script += "print(rule(torch.tensor([[1., 0.]]), torch.tensor([[3., 4.]]), 1.5).prediction.tolist())"
    assert run_checked(sys.executable, "-c", script, **subprocess_options).strip() == "[[3.0, 6.0]]"
    for _ in range(2):
        run_checked(sys.executable, "-m", "comfyui_tag", "link", base_directory, **subprocess_options)
    assert_pack_works(base_directory)


def test_link_command_does_not_overwrite(base_directory):
    (base_directory / "custom_nodes" / bundled.PACK_NAME).mkdir()
    for directory, message in [
        (base_directory, "already exists"),
        (base_directory / "elsewhere", "has no custom_nodes "),
    ]:
        command = [sys.executable, ROOT / "__main__.py", "link", directory]
        assert message in subprocess.run(command, capture_output=True, text=True).stderr


@pytest.mark.parametrize(
    ("version", "is_supported"), [("0.3.64", False), ("0.3.8", False), ("0.3.75", True), ("0.33.0", True)]
)
def test_reports_the_minimum_comfyui_version(tmp_path, version, is_supported):
    (tmp_path / "comfyui_version.py").write_text(f"__version__ = '{version}'")
    code = "import runpy, sys; runpy.run_path(sys.argv[1])"
    error_output = subprocess.run(
        [sys.executable, "-c", code, ROOT / "__init__.py"], cwd=tmp_path, capture_output=True
    ).stderr
    minimum_version = re.search(r'requires-comfyui = ">=(.*)"', (ROOT / "pyproject.toml").read_text())[1]
    if is_supported:
        assert error_output == b""
    else:
        assert f"TAG needs ComfyUI {minimum_version} or newer, and this is {version}".encode() in error_output
