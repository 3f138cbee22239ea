"""TAG Inspect, which shows the radial and tangential parts of a run's steps."""

from .node import PART_BY_OUTPUT_INDEX, TAGInspect

__all__ = ["PART_BY_OUTPUT_INDEX", "TAGInspect"]
