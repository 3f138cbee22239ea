"""Links a pip-installed pack into ComfyUI: `python -m comfyui_tag link <ComfyUI directory>`."""

import argparse
import sys
from pathlib import Path

PACK_DIRECTORY = Path(__file__).resolve().parent


def create_link(comfyui: Path) -> Path:
    if not (comfyui / "custom_nodes").is_dir():
        raise OSError(f"{comfyui} has no custom_nodes directory. Give the directory that holds it.")
    target = comfyui / "custom_nodes" / "comfyui-tag"
    if target.resolve() == PACK_DIRECTORY:
        return target
    if target.exists() or target.is_symlink():
        raise OSError(f"{target} already exists, and is not this pack. Move it away first.")
    if sys.platform == "win32":
        import _winapi

        # A symbolic link would need elevated privileges.
        _winapi.CreateJunction(str(PACK_DIRECTORY), str(target.absolute()))
    else:
        target.symlink_to(PACK_DIRECTORY, target_is_directory=True)
    return target


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m comfyui_tag", description=__doc__)
    parser.add_argument("command", choices=["link"])
    parser.add_argument("comfyui", type=Path, help="the directory that holds custom_nodes")
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        print(f"Linked {create_link(parser.parse_args().comfyui)}. Restart ComfyUI.")
    except OSError as error:
        sys.exit(str(error))
