"""TAG Sweep, which runs a graph once for each setting, and TAG Sheet, which lays the results side by side."""

from .sheet_node import TAGSheet
from .sweep_node import TAGSweep

__all__ = ["TAGSheet", "TAGSweep"]
