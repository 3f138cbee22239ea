"""Runs the commands of `dev.py` in their private environment. Needs only the standard library."""

import argparse
import os
import signal
import subprocess
from functools import partial
from pathlib import Path
from typing import NoReturn

from . import install
from .project import ROOT, WORKING_DIRECTORY_VARIABLE, run_command

COMMAND_MODULES = {
    "demo": ["tools.demo"],
    # Tests in one file share a browser page or a baseline, so a file stays in one process.
    "test": ["pytest", "--numprocesses", "2", "--dist", "loadfile"],
    "bench": ["benchmarks.speed"],
    "quality": ["benchmarks.quality"],
    "evidence": ["tools.evidence"],
    "help-pages": ["tools.help_pages"],
}
PYTHON_CHECKS = [
    ["ruff", "check"],
    ["ruff", "format", "--check"],
    ["mypy"],
    # mypy has no package name for the checkout itself, so it checks this file separately.
    ["mypy", "--disable-error-code", "import-not-found", "__init__.py"],
]


def _run_subprocess(command: list[str], environment: dict[str, str]) -> int:
    with subprocess.Popen(command, cwd=ROOT, env=environment) as child:
        # The child stops its own servers, so wait for it. Ctrl+C reaches it directly.
        signal.signal(signal.SIGINT, lambda *_: None)
        signal.signal(signal.SIGTERM, lambda *_: child.send_signal(signal.SIGINT))
        return child.wait()


def _prepare_checks(python: Path) -> list[list[str]]:
    """Install what only `test` needs, and return the commands of its static checks."""
    npm = install.ensure_node_modules()
    install.ensure_browser(python)
    install.ensure_newest_frontend()
    return [*([str(python), "-m", *check] for check in PYTHON_CHECKS), [npm, "run", "check"]]


def _run_selected_command(description: str) -> int:
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("command", choices=COMMAND_MODULES)
    parser.add_argument("arguments", nargs=argparse.REMAINDER)
    options = parser.parse_args()

    comfyui = None if options.command == "evidence" else install.ensure_comfyui()
    python = install.ensure_environment(comfyui)
    # Bytecode goes to our cache, so that a user's ComfyUI directory is unchanged.
    environment = os.environ | {"PYTHONPYCACHEPREFIX": str(python.parents[1] / "bytecode")}
    environment.pop("PYTHONDONTWRITEBYTECODE", None)  # Without bytecode, each server would recompile torch.
    if comfyui:
        environment["COMFYUI_PATH"] = str(comfyui)

    commands = []
    if options.command == "test":
        commands = _prepare_checks(python)
        environment.setdefault("OMP_NUM_THREADS", "1")  # The test processes and their servers share the cores.
    else:
        environment[WORKING_DIRECTORY_VARIABLE] = os.getcwd()
    commands.append([str(python), "-m", *COMMAND_MODULES[options.command], *options.arguments])
    for command in commands:
        if exit_status := _run_subprocess(command, environment):
            return exit_status
    return 0


def launch_command(description: str) -> NoReturn:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    run_command(partial(_run_selected_command, description))
