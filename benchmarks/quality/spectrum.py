"""Power spectra and Fourier transforms over the axes of a latent that follow its channels."""

from functools import cache

import torch
from torch import Tensor

from .sampling import get_device

WHITE_VARIANCE = 0.15


def compute_fft(latent: Tensor) -> Tensor:
    return torch.fft.fftn(latent, dim=tuple(range(2, latent.ndim)), norm="ortho")


def compute_inverse_fft(coefficients: Tensor) -> Tensor:
    return torch.fft.ifftn(coefficients, dim=tuple(range(2, coefficients.ndim)), norm="ortho").real.contiguous()


def apply_filter(latent: Tensor, gain: Tensor) -> Tensor:
    """Multiply each frequency of `latent` by the real, symmetric `gain`."""
    axes = tuple(range(2, latent.ndim))
    coefficients = torch.fft.rfftn(latent, dim=axes)
    return torch.fft.irfftn(coefficients * gain[..., : coefficients.shape[-1]], latent.shape[2:], dim=axes)


@cache
def compute_frequencies(size: tuple[int, ...]) -> Tensor:
    """Return the magnitude of each frequency, in cycles per latent width."""
    axes = [torch.fft.fftfreq(length, device=get_device()) * size[-1] for length in size]
    return torch.stack(torch.meshgrid(axes, indexing="ij")).norm(dim=0)


@cache
def compute_variance(size: tuple[int, ...], slope: float) -> Tensor:
    """Return the variance at each frequency: a power law with exponent -`slope`, plus white noise. Its mean is 1."""
    power = compute_frequencies(size).clamp_min(1) ** -slope
    return (1 - WHITE_VARIANCE) * power / power.mean() + WHITE_VARIANCE
