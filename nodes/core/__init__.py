"""The equations in plain torch. Every tensor has the batch first, and each batch item is projected separately."""

from .balanced import amplify_balanced
from .guidance import amplify_guidance
from .step import amplify_step, split_update
from .window import Window

__all__ = ["Window", "amplify_balanced", "amplify_guidance", "amplify_step", "split_update"]
