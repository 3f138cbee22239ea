"""Scores the images of one setting."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import torch
from torch import Tensor
from tqdm import tqdm

from .. import images, scoring
from ..images import image_metrics, read_image, read_rgba_image
from ..scoring import FEATURE_EXTRACTORS, MIN_IMAGE_COUNT, Estimate, compute_kid, extract_features
from ..store import compute_digest, load_or_compute
from .jobs import JobResult

IMAGES_PER_CACHE_FILE = 32

Features = Mapping[str, Tensor]  # By extractor name.


@dataclass(frozen=True)
class Scores:
    """An estimate is None, or absent from `kids`, if there are too few values for it."""

    image_count: int
    fine_detail: Estimate | None
    contrast: Estimate | None
    clipped_fraction: Estimate | None
    seconds: Estimate | None
    kids: dict[str, Estimate]  # By extractor name.
    idle_reports: list[str]


def _extract_all_features(paths: Sequence[Path]) -> dict[str, Tensor]:
    # One image at a time: sizes differ, and a batch of full-size photos may not fit in memory.
    rows = [{name: extract_features(image, name) for name in FEATURE_EXTRACTORS} for image in map(read_image, paths)]
    return {name: torch.cat([row[name] for row in rows]) for name in FEATURE_EXTRACTORS}


def load_or_extract_features(paths: Sequence[Path], cache_directory: Path, description: str) -> Features:
    """The cache key is the content of the files and of the code that reads them, so an entry is never stale."""
    code_digest = compute_digest(Path(scoring.__file__), Path(images.__file__), Path(image_metrics.__file__))
    chunks = []
    with tqdm(desc=description, total=len(paths), unit="image") as progress_bar:
        for start in range(0, len(paths), IMAGES_PER_CACHE_FILE):
            chunk_paths = paths[start : start + IMAGES_PER_CACHE_FILE]
            key = compute_digest(code_digest, *chunk_paths)
            chunks.append(load_or_compute(cache_directory, key, partial(_extract_all_features, chunk_paths)))
            progress_bar.update(len(chunk_paths))
    return {name: torch.cat([chunk[name] for chunk in chunks]) for name in FEATURE_EXTRACTORS}


def _estimate_mean(values: Sequence[float]) -> Estimate | None:
    return Estimate.from_mean(torch.tensor(values)) if len(values) > 1 else None


def compute_scores(
    label: str, results: Sequence[JobResult], reference_features: Features | None, cache_directory: Path
) -> Scores:
    paths = [path for result in results for path in result.image_paths]
    fine_details, contrasts, clipped_fractions = [], [], []
    for image in map(read_rgba_image, tqdm(paths, f"Measuring {label}", unit="image")):
        fine_details.append(image_metrics.compute_fine_detail(image).item())
        contrasts.append(image_metrics.compute_contrast(image).item())
        clipped_fractions.append(image_metrics.compute_clipped_fraction(image).item())
    kids = {}
    if reference_features and len(paths) >= MIN_IMAGE_COUNT:
        features = load_or_extract_features(paths, cache_directory, f"Scoring {label}")
        kids = {name: compute_kid(features[name], reference_features[name]) for name in FEATURE_EXTRACTORS}
    return Scores(
        image_count=len(paths),
        fine_detail=_estimate_mean(fine_details),
        contrast=_estimate_mean(contrasts),
        clipped_fraction=_estimate_mean(clipped_fractions),
        seconds=_estimate_mean([result.seconds for result in results if result.seconds is not None]),
        kids=kids,
        idle_reports=list(dict.fromkeys(report for result in results for report in result.idle_reports)),
    )
