"""The drawing surface that the sheet and the plot share."""

import numpy as np
import torch
from PIL import Image, ImageDraw
from torch import Tensor

BACKGROUND_LEVEL = 32
TEXT_COLOR = (235, 235, 235)


class Canvas:
    def __init__(self, width: int, height: int, background_level: int = BACKGROUND_LEVEL) -> None:
        self.image = Image.new("RGB", (width, height), (background_level,) * 3)
        self.draw = ImageDraw.Draw(self.image)

    def to_tensor(self) -> Tensor:
        """Return an IMAGE with a batch size of 1."""
        return torch.from_numpy(np.array(self.image))[None] / 255
