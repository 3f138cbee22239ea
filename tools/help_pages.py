"""Writes the Inputs and Outputs sections of each help page from the node's tooltips, which are their only source."""

import re
from pathlib import Path
from typing import Any

from . import host
from .project import ROOT, run_command

HELP_DIRECTORY = ROOT / "js" / "docs"
GENERATED_SECTIONS = re.compile(r"^## Inputs\n.*?(?=\n## (?!Outputs\n)|\Z)", re.DOTALL | re.MULTILINE)


def _format_input(socket: Any) -> str:
    default = getattr(socket, "default", None)
    if default is None:
        return f"- `{socket.id}`: {socket.tooltip}"
    default_text = f"{default:g}" if isinstance(default, float) else default or "empty"
    return f"- `{socket.id}` (default: {default_text}): {socket.tooltip}"


def _format_output(socket: Any) -> str:
    return f"- {socket.display_name or socket.get_io_type()}: {socket.tooltip}"


def render_help_page(path: Path) -> str:
    """Return the page at `path` with its generated sections up to date."""
    schema = host.NODES[path.stem].define_schema()
    lines = ["## Inputs", "", *map(_format_input, schema.inputs), ""]
    if len(schema.outputs) > 1:
        lines += ["## Outputs", "", *map(_format_output, schema.outputs), ""]
    return GENERATED_SECTIONS.sub(lambda _: "\n".join(lines), path.read_text("utf-8"))


def main() -> None:
    host.load_comfyui("cpu")
    for path in HELP_DIRECTORY.glob("*.md"):
        path.write_text(render_help_page(path), "utf-8", newline="\n")


if __name__ == "__main__":
    run_command(main)
