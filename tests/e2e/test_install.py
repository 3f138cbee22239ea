"""Each installation method, run outside the checkout."""

import os
import re
import shutil
import subprocess
import sys

import pytest

from support import bundled
from support.api_prompts import download_static_file
from tools.project import ROOT, SHIPPED_PATHS
from tools.server import run_server

CLONE_NAMES = ["ComfyUI-TAG", "comfyui_tag", "ComfyUI-TAG-main", "ComfyUI-TAG-1.0.0"]
PIP_NAMES = ["wheel", "git-url"]
PACK_NAMES = [*CLONE_NAMES, "registry", *PIP_NAMES]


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


def install_registry_archive(repository, pack):
    """The registry packs the tracked files that .comfyignore does not exclude."""
    shutil.copytree(repository, pack, ignore=shutil.ignore_patterns(".git"))
    for name in run_checked("git", "ls-files", "-ci", "--exclude-from=.comfyignore", cwd=repository).splitlines():
        (pack / name).unlink()


def build_wheel(repository, directory):
    run_checked("git", "clone", repository, directory)
    run_checked(sys.executable, "-m", "build", "--outdir", directory / "dist", directory)
    (wheel,) = directory.glob("dist/*.whl")
    return wheel


def run_installed_python(site, *arguments):
    return run_checked(sys.executable, *arguments, cwd=site.parent, env=os.environ | {"PYTHONPATH": str(site)})


def install_with_pip(requirement, base_directory, name):
    """Install into the site directory `name`, and give the link that name too."""
    site = base_directory / name
    run_checked(sys.executable, "-m", "pip", "install", "--target", site, requirement)
    for _ in ("new", "already linked"):
        run_installed_python(site, "-m", "comfyui_tag", "link", base_directory)
    (base_directory / "custom_nodes" / bundled.PACK_NAME).rename(base_directory / "custom_nodes" / name)


@pytest.fixture(scope="module")
def base_directory(repository, tmp_path_factory):
    """A base directory with the pack installed by every method, so that one server loads them all."""
    directory = tmp_path_factory.mktemp("installs")
    bundled.install_test_nodes(directory)
    # Before the clones: on a case-insensitive file system, the link's first name is one of theirs.
    install_with_pip(build_wheel(repository, directory / "source"), directory, "wheel")
    install_with_pip(f"git+{repository.as_uri()}", directory, "git-url")
    for name in CLONE_NAMES:
        run_checked("git", "clone", repository, directory / "custom_nodes" / name)
    install_registry_archive(repository, directory / "custom_nodes" / "registry")
    return directory


@pytest.fixture(scope="module")
def server(base_directory):
    with run_server(base_directory) as running_server:
        yield running_server


def read_shipped_files(pack):
    paths = [pack / "__init__.py", *(path for name in SHIPPED_PATHS for path in pack.glob(f"{name}/**/*"))]
    files = [path for path in paths if path.is_file() and "__pycache__" not in path.parts]
    # Git may convert line ends on Windows.
    return {path.relative_to(pack): path.read_bytes().replace(b"\r\n", b"\n") for path in files}


@pytest.mark.parametrize("name", PACK_NAMES)
def test_installed_pack_is_complete_and_served(server, base_directory, name):
    """The server runs only the copy that it loaded last, so each must have the same files."""
    assert read_shipped_files(base_directory / "custom_nodes" / name) == read_shipped_files(ROOT)
    assert sorted(server.send_request("GET", "/workflow_templates")[name]) == bundled.WORKFLOW_NAMES
    assert server.send_request("GET", f"/workflow_templates/{name}/tag_sdxl.jpg")
    assert b"registerExtension" in download_static_file(server, f"/extensions/{name}/tag.js")
    assert b"`eta`" in download_static_file(server, f"/extensions/{name}/docs/TAGSampler.md")


def test_every_copy_loads_and_a_workflow_runs(server):
    import_times = server.read_log().partition("Import times for custom nodes")[2]
    assert all(name in import_times for name in PACK_NAMES)
    assert "IMPORT FAILED" not in import_times
    finished = server.run_prompt(bundled.shrink_prompt(bundled.load_api_workflow("tag_sdxl")))
    (report,) = finished.get_events("tag.report")
    assert "acted on" in report["text"]
    # Only the tools' client has used this server, so a deprecated flag or route would be theirs.
    assert not re.search(r"--\S+ is deprecated|DEPRECATION WARNING", server.read_log())


def test_registry_archive_is_small(base_directory):
    paths = (base_directory / "custom_nodes" / "registry").rglob("*")
    assert sum(path.stat().st_size for path in paths if path.is_file() and path.suffix != ".pyc") < 1e6


@pytest.mark.parametrize("name", PIP_NAMES)
def test_pip_installs_only_the_pack_and_its_core_is_importable(base_directory, name):
    site = base_directory / name
    assert all(entry.startswith(("comfyui_tag", "tangential")) for entry in os.listdir(site))
    assert not {"benchmarks", "tests", "tools"} & set(os.listdir(site / "comfyui_tag"))
    script = "import torch; from comfyui_tag.nodes.core import amplify_step as rule;"
    script += "print(rule(torch.tensor([[1., 0.]]), torch.tensor([[3., 4.]]), 1.5).prediction.tolist())"
    assert run_installed_python(site, "-c", script).strip() == "[[3.0, 6.0]]"


def test_link_command_prints_any_path_to_an_ascii_stdout(tmp_path):
    (tmp_path / "café" / "custom_nodes").mkdir(parents=True)
    command = [sys.executable, ROOT / "__main__.py", "link", tmp_path / "café"]
    assert r"caf\xe9" in run_checked(*command, env=os.environ | {"PYTHONIOENCODING": "ascii"})


def test_link_command_does_not_overwrite(tmp_path):
    (tmp_path / "custom_nodes" / bundled.PACK_NAME).mkdir(parents=True)
    for directory, message in [(tmp_path, "already exists"), (tmp_path / "elsewhere", "has no custom_nodes ")]:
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
