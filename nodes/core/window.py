"""The part of the noise schedule on which a rule acts (Table 11)."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Window:
    """From `start` to `end`, where 0 is pure noise and 1 the finished sample. Each edge gets half of `fade`."""

    start: float = 0.0
    end: float = 0.6
    fade: float = 0.0
    measures_steps: bool = False  # Whether a percent is a fraction of the run's steps, not of the noise schedule.

    @property
    def ramp_lengths(self) -> tuple[float, float]:
        """The lengths of the fade-in and the fade-out. An edge at 0 or 1 doesn't fade."""
        length = self.fade * (self.end - self.start) / 2
        return (length if self.start > 0 else 0.0, length if self.end < 1 else 0.0)

    def compute_weight(self, percent: float) -> float:
        """Return the fraction of a rule's effect that applies at `percent`, from 0 to 1."""
        if not self.start <= percent <= self.end:
            return 0.0
        fade_in, fade_out = self.ramp_lengths
        ramp = min(
            (percent - self.start) / fade_in if fade_in else 1.0,
            (self.end - percent) / fade_out if fade_out else 1.0,
            1.0,
        )
        return ramp * ramp * (3 - 2 * ramp)  # Smoothstep
