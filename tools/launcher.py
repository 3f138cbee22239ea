"""Runs the commands of `dev.py` in their private environment. Needs only the standard library."""

import argparse
import os
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import NoReturn

from . import install
from .project import ROOT, WORKING_DIRECTORY_VARIABLE, ToolError, run_command

COMMAND_MODULES = {
    "demo": ["tools.demo"],
    # Tests in one file share a browser page or a baseline, so a file stays in one process.
    # tests/conftest.py orders the files.
    "test": ["pytest", "--numprocesses", "2", "--dist", "loadfile", "--no-loadscope-reorder"],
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
TEST_INSTALLERS = (install.ensure_debian_packages, install.install_node_modules, install.ensure_newest_frontend)


def _run_subprocess(command: list[str], environment: dict[str, str]) -> int:
    with subprocess.Popen(command, cwd=ROOT, env=environment) as child:
        # The child stops its own servers, so wait for it. Ctrl+C reaches it directly.
        signal.signal(signal.SIGINT, lambda *_: None)
        signal.signal(signal.SIGTERM, lambda *_: child.send_signal(signal.SIGINT))
        return child.wait()


def _prepare_environment(needs_comfyui: bool) -> tuple[Path, dict[str, str]]:
    """Return the private environment's Python, and the variables to run it with."""
    comfyui = install.ensure_comfyui() if needs_comfyui else None
    python = install.ensure_environment(comfyui)
    # Bytecode goes to our cache, so that a user's ComfyUI directory is unchanged.
    environment = os.environ | {"PYTHONPYCACHEPREFIX": str(python.parents[1] / "bytecode")}
    environment.pop("PYTHONDONTWRITEBYTECODE", None)  # Without bytecode, each server would recompile torch.
    if comfyui:
        environment["COMFYUI_PATH"] = str(comfyui)
    return python, environment


def _run_static_checks(python: Path, environment: dict[str, str]) -> bool:
    """Return whether every check passes. Stop at the first that fails, and print its output."""
    commands = [*([str(python), "-m", *check] for check in PYTHON_CHECKS), [install.find_npm(), "run", "check"]]
    for command in commands:
        result = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True, errors="replace")
        if result.returncode:
            print(f"\n{' '.join(command)} failed:\n{result.stdout}{result.stderr}", flush=True)
            return False
    return True


def _run_tests(arguments: list[str]) -> int:
    # pip and mypy each use one core for a long time, so other work runs beside them.
    with ThreadPoolExecutor() as executor:
        installations = [executor.submit(installer) for installer in TEST_INSTALLERS]
        python, environment = _prepare_environment(needs_comfyui=True)
        for installation in installations:
            installation.result()
        install.ensure_browser(python)

        environment.setdefault("OMP_NUM_THREADS", "1")  # The test processes and their servers share the cores.
        checks = executor.submit(_run_static_checks, python, environment)
        test_status = _run_subprocess([str(python), "-m", *COMMAND_MODULES["test"], *arguments], environment)
    if not checks.result():
        raise ToolError("A static check failed. Its output is above.")
    print("The static checks passed.")
    return test_status


def _run_selected_command(description: str) -> int:
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("command", choices=COMMAND_MODULES)
    parser.add_argument("arguments", nargs=argparse.REMAINDER)
    options = parser.parse_args()
    if options.command == "test":
        return _run_tests(options.arguments)
    python, environment = _prepare_environment(needs_comfyui=options.command != "evidence")
    environment[WORKING_DIRECTORY_VARIABLE] = os.getcwd()
    return _run_subprocess([str(python), "-m", *COMMAND_MODULES[options.command], *options.arguments], environment)


def launch_command(description: str) -> NoReturn:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    run_command(partial(_run_selected_command, description))
