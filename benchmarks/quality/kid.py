"""Scores runs of the real model against real images."""

import hashlib

from torch import Tensor

from tools import scoring
from tools.project import ToolError
from tools.scoring import Estimate

from . import real
from .cache import Measurements
from .context import FIRST_SEED, BenchmarkContext
from .sampling import SamplingConfig

BATCH_SIZE = 250
SMALL_BATCH_SIZE = 40  # For fewer samples than one batch, so that a longer run reuses a shorter one's.
MIN_REFERENCE_COUNT = 480
REFERENCES_PER_SAMPLE = 4


def _extract_features(images: Tensor) -> Measurements:
    return {name: scoring.extract_features(images, name) for name in scoring.FEATURE_EXTRACTORS}


class KidScorer:
    def __init__(self, context: BenchmarkContext) -> None:
        self.cache = context.cache
        self.batch_size = BATCH_SIZE if context.sample_count >= BATCH_SIZE else SMALL_BATCH_SIZE
        self.seeds = range(FIRST_SEED, FIRST_SEED + context.sample_count // self.batch_size)
        reference_count = max(MIN_REFERENCE_COUNT, REFERENCES_PER_SAMPLE * context.sample_count)
        if context.quick:
            self.batch_size = reference_count = scoring.MIN_IMAGE_COUNT
            self.seeds = self.seeds[:1]
        self.sample_count = len(self.seeds) * self.batch_size

        images = real.load_real_images(context.reference_directory)[:reference_count]
        if len(images) < self.batch_size:
            raise ToolError(
                f"--references has {len(images)} images; {self.sample_count} samples need at least "
                f"{self.batch_size}. Add images, or lower --samples."
            )
        self.reference_count = len(images)
        digest = hashlib.sha256(images.numpy().tobytes()).hexdigest()
        self.references = self.cache.load_or_compute(digest, lambda: _extract_features(images))

    def score_config(self, config: SamplingConfig) -> dict[str, Estimate]:
        """Return the KID in each extractor's features."""

        def measure_batch(seed: int) -> Measurements:
            return _extract_features(real.sample_images(config, seed, self.batch_size))

        features = self.cache.collect_batches(("kid", self.batch_size), config, self.seeds, measure_batch)
        return {name: scoring.compute_kid(features[name], self.references[name]) for name in scoring.FEATURE_EXTRACTORS}
