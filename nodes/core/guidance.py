"""The CFG rule: Algorithm 3 and Eq. 24-28, applied to the denoised predictions."""

from torch import Tensor

from .correction import Correction, Term
from .geometry import ROUNDING_TOLERANCE, Axis, promote_to_float32


def compute_guidance_correction(
    latent: Axis, denoised: Tensor, cond: Tensor, uncond: Tensor, strength: float, adaptive: bool
) -> Correction:
    """Add to `denoised` the projection of `cond` on the tangential part of `cond - uncond` (Eq. 27).

    A batch item whose `uncond` equals its `cond` is unchanged.
    """
    radial_coefficient, tangent = latent.decompose(cond - uncond, is_temporary=True)  # Eq. 24
    alignment = tangent.compute_inner_product(cond)
    if adaptive:  # Eq. 28 gives the term the norm of `cond - uncond`, which follows by Pythagoras.
        squared_norm = tangent.squared_norm.addcmul(radial_coefficient * radial_coefficient, latent.squared_norm)
        coefficient = alignment.sign() * (squared_norm / tangent.squared_norm).sqrt()
    else:
        coefficient = alignment / tangent.squared_norm  # Eq. 25
    exceeds_rounding = tangent.squared_norm > ROUNDING_TOLERANCE**2 * latent.squared_norm
    return Correction(denoised, [Term(strength * coefficient.where(exceeds_rounding, 0), tangent)], strength)


def amplify_guidance(
    latent: Tensor,
    denoised: Tensor,
    cond: Tensor,
    uncond: Tensor,
    strength: float,
    adaptive: bool = True,
    *,
    mask: Tensor | None = None,
) -> Correction:
    """Apply `compute_guidance_correction` to tensors of any floating-point dtype."""
    x, c, u = promote_to_float32(latent, cond, uncond)
    return compute_guidance_correction(Axis(x, mask), denoised, c, u, strength, adaptive)
