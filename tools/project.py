"""Paths and helpers that every tool uses. Needs only the standard library."""

import importlib.util
import os
import shutil
import sys
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any, NoReturn

ROOT = Path(__file__).resolve().parent.parent
CACHE = ROOT / ".cache"
OUTPUT = ROOT / "output"
# The environment variable with the user's working directory, against which their relative paths resolve.
WORKING_DIRECTORY_VARIABLE = "TAG_WORKING_DIRECTORY"
SHIPPED_PATHS = ("__init__.py", "pyproject.toml", "nodes", "js", "locales", "workflows")


class ToolError(Exception):
    """A failure whose message is all that the user needs."""


def run_command(main: Callable[[], int | None]) -> NoReturn:
    """Run `main`, and exit with a message and no traceback on a ToolError or Ctrl+C."""
    os.chdir(os.environ.get(WORKING_DIRECTORY_VARIABLE, os.curdir))
    # As on stderr, a character that the encoding lacks is escaped, and doesn't raise.
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        sys.exit(main())
    except ToolError as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        sys.exit("Stopped.")


def import_pack() -> ModuleType:
    """Import the checkout as `comfyui_tag`: its directory name is arbitrary, and its `nodes` would shadow ComfyUI's."""
    if "comfyui_tag" not in sys.modules:
        spec: Any = importlib.util.spec_from_file_location("comfyui_tag", ROOT / "__init__.py")
        sys.modules["comfyui_tag"] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(sys.modules["comfyui_tag"])
    return sys.modules["comfyui_tag"]


def import_nodes_module(name: str) -> Any:
    """Import the module `name` of the pack's `nodes` package."""
    return importlib.import_module(f".nodes.{name}", import_pack().__name__)


def import_core() -> ModuleType:
    return import_nodes_module("core")


def copy_pack(target: Path) -> None:
    """Copy the files that ComfyUI loads. A symbolic link would need elevated privileges on Windows."""
    target.mkdir(parents=True)
    for name in SHIPPED_PATHS:
        copy = shutil.copytree if (ROOT / name).is_dir() else shutil.copy
        copy(ROOT / name, target / name)
