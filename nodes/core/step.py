"""The step rule: Algorithms 1 and 2, applied to the denoised prediction."""

from torch import Tensor

from .geometry import Scale, compute_projection_coefficients, convert_to_prediction, promote_to_float32


def split_update(latent: Tensor, denoised: Tensor, mask: Tensor | None = None) -> tuple[Tensor, Tensor]:
    """Return the radial and tangential parts of the update `denoised - latent` (Eq. 17, Figure 2)."""
    x, d = promote_to_float32(latent, denoised)
    (p,) = compute_projection_coefficients(x, mask, d)
    return (p - 1) * x, d - p * x


def amplify_step(
    latent: Tensor, denoised: Tensor, eta: Scale, radial: Scale = 1.0, *, mask: Tensor | None = None
) -> Tensor:
    """Return x + radial * (p - 1) x + eta * (D - p x), which scales the two parts of `split_update`."""
    x, d = promote_to_float32(latent, denoised)
    (p,) = compute_projection_coefficients(x, mask, d)
    # Collected by D and x, which takes two passes over the latent.
    result = (eta * d).addcmul_(x, (radial - 1) * (p - 1) - (eta - 1) * p)
    return convert_to_prediction(result, denoised)
