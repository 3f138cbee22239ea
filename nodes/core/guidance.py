"""The CFG rule: Algorithm 3 and Eq. 24-28, applied to the denoised predictions."""

from torch import Tensor

from .geometry import (
    ROUNDING_TOLERANCE,
    Scale,
    apply_mask,
    compute_inner_product,
    convert_to_prediction,
    promote_to_float32,
)


def amplify_guidance(
    latent: Tensor,
    denoised: Tensor,
    cond: Tensor,
    uncond: Tensor,
    strength: Scale,
    adaptive: bool = True,
    *,
    mask: Tensor | None = None,
) -> Tensor:
    """Add to `denoised` the projection of `cond` on G, the tangential part of `cond - uncond` (Eq. 27).

    A batch item whose `uncond` equals its `cond` is unchanged.
    """
    x, c, u = promote_to_float32(latent, cond, uncond)
    g = c - u
    masked_x = apply_mask(x, mask)
    x_squared = compute_inner_product(x, masked_x)
    p = (compute_inner_product(g, masked_x) / x_squared).nan_to_num(0, 0, 0)
    g = g.addcmul(x, -p)  # Eq. 24

    masked_g = apply_mask(g, mask)
    g_squared = compute_inner_product(g, masked_g)
    alignment = compute_inner_product(c, masked_g)
    if adaptive:
        residual_squared = g_squared + p * p * x_squared  # |C - U|², by Pythagoras.
        coefficient = alignment.sign() * (residual_squared / g_squared).sqrt()  # Eq. 28
    else:
        coefficient = alignment / g_squared  # Eq. 25
    coefficient = coefficient.where(g_squared > ROUNDING_TOLERANCE**2 * x_squared, 0)
    return convert_to_prediction(denoised.addcmul(g, strength * coefficient), denoised)
