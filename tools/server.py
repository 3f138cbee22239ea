"""Starts a real ComfyUI server on loopback, with all its files in a separate base directory."""

import os
import socket
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from . import install
from .client import Client
from .device import get_default_device
from .project import ROOT, ToolError

HOST = "127.0.0.1"
START_TIMEOUT_SECONDS = 300
POLL_INTERVAL_SECONDS = 0.1
READY_MESSAGE = "To see the GUI go to"


def _find_free_port(port: int) -> int:
    """Return `port` if it is free, or any free port for 0."""
    try:
        with socket.create_server((HOST, port)) as probe:
            return probe.getsockname()[1]
    except (OSError, OverflowError) as error:
        raise ToolError(f"Can't use port {port}: {error}") from None


def _select_offline_flag(comfyui_directory: Path) -> str:
    """Return the flag that keeps the server and its frontend offline. Newer ComfyUIs deprecate the second one."""
    has_offline_flag = '"--offline"' in (comfyui_directory / "comfy" / "cli_args.py").read_text("utf-8")
    return "--offline" if has_offline_flag else "--disable-api-nodes"


class Server(Client):
    def __init__(self, port: int, process: subprocess.Popen[bytes], base_directory: Path) -> None:
        super().__init__(f"http://{HOST}:{port}")
        self.process = process
        self.base_directory = base_directory

    def read_log(self) -> str:
        return (self.base_directory / "server.log").read_text("utf-8", "replace")

    def create_error(self, failure: str) -> ToolError:
        last_lines = self.read_log().splitlines()[-install.ERROR_LINE_COUNT :]
        return ToolError(f"The server {failure}. Its log ends:\n" + "\n".join(last_lines))

    def wait_until_ready(self) -> None:
        deadline = time.monotonic() + START_TIMEOUT_SECONDS
        while READY_MESSAGE not in self.read_log():
            if self.process.poll() is not None:
                raise self.create_error(f"exited with status {self.process.returncode} while starting")
            if time.monotonic() > deadline:
                raise self.create_error(f"did not start in {START_TIMEOUT_SECONDS} s")
            time.sleep(POLL_INTERVAL_SECONDS)


@contextmanager
def run_server(base_directory: Path, *, port: int = 0, options: Sequence[str] = ()) -> Iterator[Server]:
    """Run a server that loads only the packs in `base_directory`/custom_nodes. It uses the GPU, if any."""
    port = _find_free_port(port)
    comfyui_directory = install.ensure_comfyui()
    command = [
        *(sys.executable, str(comfyui_directory / "main.py"), "--listen", HOST, "--port", str(port)),
        *("--base-directory", str(base_directory), "--database-url", "sqlite:///:memory:"),
        *("--disable-all-custom-nodes", "--whitelist-custom-nodes", *os.listdir(base_directory / "custom_nodes")),
        _select_offline_flag(comfyui_directory),
        *options,
    ]
    if get_default_device() == "cpu":
        command.append("--cpu")
    # Test nodes import from the checkout. ComfyUI's own directory comes first, so its `nodes` is not shadowed.
    python_path = os.pathsep.join(filter(None, [str(ROOT), str(ROOT / "tests"), os.environ.get("PYTHONPATH")]))
    environment = os.environ | {"PYTHONPATH": python_path, "PYTHONIOENCODING": "utf-8"}
    with (base_directory / "server.log").open("wb") as log:
        process = subprocess.Popen(command, cwd=base_directory, env=environment, stdout=log, stderr=subprocess.STDOUT)
    server = Server(port, process, base_directory)
    try:
        server.wait_until_ready()
        yield server
    except ConnectionError as error:
        raise server.create_error(f"stopped responding ({error})") from None
    finally:
        process.kill()
        process.wait()
