"""The balanced step rule: our extension, not the paper's.

Guidance already enlarges the tangential part, and the paper's rule would multiply that excess. This rule moves the
tangential part from the paper's towards that of the unguided prediction, the further the stronger the guidance is.
"""

from torch import Tensor

from .geometry import (
    Scale,
    apply_mask,
    compute_inner_product,
    compute_projection_coefficients,
    convert_to_prediction,
    promote_to_float32,
)

# At eta 1.1, guidance is limited to 0.4 of the unguided prediction's norm.
DAMPING_PER_ETA = 64.0


def compute_guidance_scale(denoised: Tensor, cond: Tensor, eta: Scale, mask: Tensor | None = None) -> Tensor:
    """Return k = 1 / sqrt(1 + 64 max(eta - 1, 0) |D - C|² / |C|²). Where `cond` is 0, there is no guidance: k is 1."""
    d, c = promote_to_float32(denoised, cond)
    guidance = d - c
    ratio = compute_inner_product(guidance, apply_mask(guidance, mask)) / compute_inner_product(c, apply_mask(c, mask))
    return (1 + (DAMPING_PER_ETA * (eta - 1) * ratio.nan_to_num(0, 0)).clamp_min(0)).rsqrt()


def amplify_balanced(
    latent: Tensor,
    denoised: Tensor,
    cond: Tensor,
    eta: Scale,
    radial: Scale = 1.0,
    *,
    mask: Tensor | None = None,
    guidance_scale: Tensor | None = None,
) -> Tensor:
    """Apply the step rule with the tangential part k eta T(D) + (1 - k) T(C). `guidance_scale` is k, if known."""
    k = compute_guidance_scale(denoised, cond, eta, mask) if guidance_scale is None else guidance_scale
    x, d, c = promote_to_float32(latent, denoised, cond)
    p_d, p_c = compute_projection_coefficients(x, mask, d, c)
    # Collected by D, C and x, which takes three passes over the latent.
    x_coefficient = (radial - 1) * (p_d - 1) - (k * eta - 1) * p_d - (1 - k) * p_c
    result = (k * eta * d).addcmul_(c, 1 - k).addcmul_(x, x_coefficient)
    return convert_to_prediction(result, denoised)
