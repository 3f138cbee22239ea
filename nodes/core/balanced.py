"""The balanced step rule: our extension, not the paper's.

Guidance already enlarges the tangential part, and the paper's rule would multiply that excess. This rule moves the
tangential part from the paper's towards that of the unguided prediction, the further the stronger the guidance is.
"""

import torch
from torch import Tensor

from .correction import Correction, Term
from .geometry import Axis, promote_to_float32, reuse_buffer
from .step import amplify_step

# At eta 1.1, guidance is limited to 0.4 of the unguided prediction's norm.
DAMPING_PER_ETA = 64.0


def compute_damping(eta: float) -> float:
    return DAMPING_PER_ETA * max(eta - 1, 0)


def compute_guidance_scale(guidance: Tensor, cond: Tensor, damping: float, mask: Tensor | None) -> Tensor:
    """Return k = 1 / sqrt(1 + damping q²), where q = |D - C| / |C|. Where `cond` is 0, there is no guidance: k is 1."""
    q_squared = (Axis(guidance, mask).squared_norm / Axis(cond, mask).squared_norm).nan_to_num(0, 0)
    return torch.add(1, q_squared, alpha=damping).rsqrt()


def compute_balanced_correction(
    latent: Axis, denoised: Tensor, guidance: Tensor, eta: float, radial: float, guidance_scale: Tensor
) -> Correction:
    """Apply the step rule with the tangential part k eta T(D) + (1 - k) T(C), where k is `guidance_scale`.

    With `guidance` G = D - C, the change is T(k (eta - 1) D + (k - 1) G). `eta` must exceed 1.
    `guidance` may be overwritten.
    """
    coefficient = guidance_scale * (eta - 1)
    direction = torch.addcmul(denoised, guidance, (guidance_scale - 1) / coefficient, out=reuse_buffer(guidance))
    _, tangential = latent.decompose(direction, is_temporary=True)
    terms = [Term(coefficient, tangential)]
    if radial != 1:
        terms.append(Term((radial - 1) * (latent.compute_projection_coefficient(denoised) - 1), latent))
    return Correction(denoised, terms, guidance_scale + coefficient)


def amplify_balanced(
    latent: Tensor, denoised: Tensor, cond: Tensor, eta: float, radial: float = 1.0, *, mask: Tensor | None = None
) -> Correction:
    """Apply `compute_balanced_correction` to tensors of any floating-point dtype."""
    damping = compute_damping(eta)
    if not damping:
        return amplify_step(latent, denoised, eta, radial, mask=mask)
    x, d, c = promote_to_float32(latent, denoised, cond)
    guidance = d - c
    guidance_scale = compute_guidance_scale(guidance, c, damping, mask)
    correction = compute_balanced_correction(Axis(x, mask), d, guidance, eta, radial, guidance_scale)
    return correction._replace(denoised=denoised)
