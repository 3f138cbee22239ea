"""Tangential Amplifying Guidance for ComfyUI. The maths is in `nodes.core`, which needs only torch."""

import re
from contextlib import suppress
from typing import Any

WEB_DIRECTORY = "js"
OLDEST_COMFYUI = "0.3.75"


def _parse_version(version: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", version)]


# Checked on import, because an old ComfyUI never calls the entry point. Outside ComfyUI the module is absent.
with suppress(ModuleNotFoundError):
    from comfyui_version import __version__ as _host_version

    if _parse_version(_host_version) < _parse_version(OLDEST_COMFYUI):
        raise ImportError(f"TAG needs ComfyUI {OLDEST_COMFYUI} or newer, and this is {_host_version}. Update ComfyUI.")


def comfy_entrypoint() -> Any:
    # Imported late, so that `nodes.core` stays importable without ComfyUI.
    from .nodes.extension import TAGExtension

    return TAGExtension()
