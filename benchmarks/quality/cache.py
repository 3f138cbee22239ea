"""Caches each batch's measurements on disk, keyed by its inputs and by the code that computed it."""

from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path

import torch
from torch import Tensor
from tqdm import tqdm

from tools.project import ROOT
from tools.store import compute_digest, load_or_compute

from .sampling import SamplingConfig

Measurements = dict[str, Tensor]
# A change to a table's layout must not discard hours of samples, so the `*_tables` modules aren't listed.
SAMPLING_MODULES = ["convergence", "real", "sampling"]
BENCHMARK_PATTERNS = [
    *(f"benchmarks/quality/{name}.py" for name in SAMPLING_MODULES),
    *(f"tools/{name}.py" for name in ("cifar", "models", "scoring")),
]
PACK_PATTERNS = ["nodes/**/*.py"]


def _find_files(patterns: list[str]) -> list[Path]:
    return [path for pattern in patterns for path in sorted(ROOT.glob(pattern))]


class BatchCache:
    def __init__(self, directory: Path, environment: str) -> None:
        self.directory = directory
        self.benchmark_digest = compute_digest(environment, *_find_files(BENCHMARK_PATTERNS))
        self.pack_digest = compute_digest(*_find_files(PACK_PATTERNS))

    def load_or_compute(self, key: object, compute: Callable[[], Measurements]) -> Measurements:
        """`repr(key)` must identify every input of `compute`."""
        return load_or_compute(self.directory, compute_digest(self.benchmark_digest, key), compute)

    def collect_batches(
        self, key: object, config: SamplingConfig, seeds: Iterable[int], measure_batch: Callable[[int], Measurements]
    ) -> Measurements:
        """Concatenate `measure_batch(seed)` over `seeds`. `repr(key)` must identify its inputs other than `config`."""
        uses_pack = (config.patch_node_id or "").startswith("TAG")
        run_key = (key, config, self.pack_digest if uses_pack else None)
        description = f"{config.sampler}, {config.steps} steps, {config.patch_node_id or 'off'}"
        progress = tqdm(seeds, description, unit="batch", leave=False, disable=None)
        batches = [self.load_or_compute((run_key, seed), partial(measure_batch, seed)) for seed in progress]
        return {name: torch.cat([batch[name] for batch in batches]) for name in batches[0]}
