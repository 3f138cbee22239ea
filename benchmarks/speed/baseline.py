"""The paper's Algorithms 2 and 3, operation for operation, over all axes but the batch.

The conversions between a model's head and noise that Algorithm 3 also pays for are left out, in its favour.
"""

from torch import Tensor


def _get_item_axes(tensor: Tensor) -> tuple[int, ...]:
    return tuple(range(1, tensor.ndim))


def _normalize_vector(vector: Tensor) -> Tensor:
    return vector / (vector.norm(p=2, dim=_get_item_axes(vector), keepdim=True) + 1e-8)


def _project_vector(vector: Tensor, unit: Tensor) -> Tensor:
    return (vector * unit).sum(_get_item_axes(vector), keepdim=True) * unit


def apply_step_rule(before: Tensor, after: Tensor, eta: float, radial: float = 1.0) -> Tensor:
    update = after - before
    normal = _project_vector(update, _normalize_vector(before))
    return before + eta * (update - normal) + radial * normal


def apply_cfg_rule(
    latent: Tensor, guided: Tensor, cond: Tensor, uncond: Tensor, strength: float, sigma: float
) -> Tensor:
    """Fixed scaling, which is the cheaper one. CFG itself is in `guided` already, and isn't counted."""
    cond_score, uncond_score = ((prediction - latent) / sigma**2 for prediction in (cond, uncond))
    direction = _normalize_vector(latent)
    cond_tangent, uncond_tangent = (score - _project_vector(score, direction) for score in (cond_score, uncond_score))
    return guided + strength * sigma**2 * _project_vector(cond_score, _normalize_vector(cond_tangent - uncond_tangent))
