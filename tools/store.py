"""Caches finished work on disk, so that an interrupted command can resume."""

import hashlib
from collections.abc import Callable
from pathlib import Path

from safetensors.torch import load_file, save_file
from torch import Tensor


def compute_digest(*parts: object) -> str:
    """Return a short hash of `parts`. A `Path` contributes its file's content."""
    digest = hashlib.sha256()
    for part in parts:
        digest.update(hashlib.sha256(part.read_bytes() if isinstance(part, Path) else repr(part).encode()).digest())
    return digest.hexdigest()[:20]


def write_atomically(path: Path, write: Callable[[Path], object]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = path.with_name(f"{path.name}.part")
    write(temporary_path)
    temporary_path.replace(path)


def load_or_compute(directory: Path, key: str, compute: Callable[[], dict[str, Tensor]]) -> dict[str, Tensor]:
    path = directory / f"{key}.safetensors"
    if not path.exists():
        tensors = {name: tensor.contiguous() for name, tensor in compute().items()}
        write_atomically(path, lambda temporary_path: save_file(tensors, temporary_path))
    return load_file(path)
