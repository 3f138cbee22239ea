"""The settings that every bed receives."""

import math
from dataclasses import dataclass
from pathlib import Path

from .cache import BatchCache

# Results use seeds below 100, and baselines are tuned on 100 to 999. Seeds from 1000 are reserved for tuning `auto`.
FIRST_SEED = 1
TUNING_SEED = 100


@dataclass(frozen=True)
class BenchmarkContext:
    cache: BatchCache
    quick: bool
    reference_directory: Path | None
    sample_count: int  # For each run of the real model. The cheaper models take a multiple of it.
    has_controls: bool

    def split_samples(self, multiple: int, max_batch_size: int) -> tuple[int, range]:
        """Return a batch size, and the seeds of the batches that hold `multiple * sample_count` samples."""
        total_count = multiple * self.sample_count
        batch_count = math.ceil(total_count / max_batch_size)
        return total_count // batch_count, range(FIRST_SEED, FIRST_SEED + batch_count)
