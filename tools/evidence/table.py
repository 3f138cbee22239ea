"""Formats the scores as Markdown."""

from collections.abc import Mapping, Sequence

from ..images import ImageScan
from ..scoring import FEATURE_EXTRACTORS, Estimate
from .scores import Scores
from .settings import OFF_LABEL

# With fewer images or references, the standard error is too uncertain to support a verdict.
MIN_VERDICT_IMAGE_COUNT = 30
VERDICT_STANDARD_ERRORS = 2
TOO_FEW = "too few images"


def _format_table(rows: Sequence[Sequence[str]]) -> str:
    """The first row is the header. Cells are padded, so that the table also reads well in a terminal."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    header, *body = ([cell.ljust(width) for cell, width in zip(row, widths, strict=True)] for row in rows)
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, ["-" * width for width in widths], *body))


def _format_estimate(estimate: Estimate | None, digits: int = 1, scale: float = 1) -> str:
    return estimate.format(digits, scale) if estimate else TOO_FEW


def format_comparison(difference: Estimate, image_count: int) -> str:
    """`difference` is a setting's KID minus that of off. `image_count` is the size of the smallest set."""
    if image_count < MIN_VERDICT_IMAGE_COUNT:
        verdict = TOO_FEW
    elif abs(difference.value) <= VERDICT_STANDARD_ERRORS * difference.error:
        verdict = "no clear change"
    else:
        verdict = "closer" if difference.value < 0 else "further"
    return f"{verdict} ({difference.format()})"


def _format_distance_table(scores_by_label: Mapping[str, Scores], reference_count: int) -> str:
    off = scores_by_label[OFF_LABEL]
    header = ["Setting"]
    for name in FEATURE_EXTRACTORS:
        header += [f"Distance ({name})", f"Compared with off ({name})"]
    rows = [header]
    for label, scores in scores_by_label.items():
        row = [label]
        for name in FEATURE_EXTRACTORS:
            comparison = ""
            if label != OFF_LABEL and name in scores.kids and scores.image_count == off.image_count:
                image_count = min(scores.image_count, reference_count)
                comparison = format_comparison(scores.kids[name] - off.kids[name], image_count)
            row += [_format_estimate(scores.kids.get(name)), comparison]
        rows.append(row)
    return _format_table(rows)


def _format_appearance_table(scores_by_label: Mapping[str, Scores]) -> str:
    rows = [["Setting", "Images", "Fine detail, %", "Contrast, %", "Clipped, %", "Seconds per job"]]
    for label, scores in scores_by_label.items():
        percentages = [
            _format_estimate(scores.fine_detail, digits=2, scale=100),
            _format_estimate(scores.contrast, scale=100),
            _format_estimate(scores.clipped_fraction, scale=100),
        ]
        rows.append([label, str(scores.image_count), *percentages, _format_estimate(scores.seconds, digits=2)])
    return _format_table(rows)


def format_scores(scores_by_label: Mapping[str, Scores], references: ImageScan | None) -> str:
    paragraphs = []
    if references:
        paragraphs += [
            "## Distance from your reference images",
            _format_distance_table(scores_by_label, len(references.paths)),
            "Lower is closer. Inception and DINOv2 are two separate measures: trust a change that both show.",
            references.format_counts(),
        ]
    paragraphs += [
        "## Fine detail, contrast, clipping and time",
        _format_appearance_table(scores_by_label),
        "The number after ± is how much a result would typically vary with other seeds (its standard error).",
    ]
    for label, scores in scores_by_label.items():
        paragraphs += [f"With {label}: {report}" for report in scores.idle_reports]
    return "\n\n".join(paragraphs) + "\n"
