"""The step rule: Algorithms 1 and 2, applied to the denoised prediction."""

from torch import Tensor

from .correction import Correction, Scale, Term
from .geometry import Axis, promote_to_float32


def decompose_update(latent: Axis, denoised: Tensor) -> tuple[Term, Term]:
    """Return the radial and tangential parts of the update `denoised - latent` (Eq. 17, Figure 2)."""
    coefficient, tangential = latent.decompose(denoised)
    return Term(coefficient - 1, latent), Term(1.0, tangential)


def split_update(latent: Tensor, denoised: Tensor, mask: Tensor | None = None) -> tuple[Tensor, Tensor]:
    """Return the two parts of `decompose_update` as tensors."""
    x, d = promote_to_float32(latent, denoised)
    radial, tangential = decompose_update(Axis(x, mask), d)
    return radial.coefficient * x, tangential.axis.vector


def compute_step_correction(
    latent: Axis, denoised: Tensor, eta: Scale, radial: Scale = 1.0, latent_gain: Scale | None = None
) -> Correction:
    """Scale the update's tangential part by `eta` and its radial part by `radial`, and add `latent_gain * latent`."""
    radial_part, tangential_part = decompose_update(latent, denoised)
    terms = [Term(eta - 1, tangential_part.axis)]
    if latent_gain is not None:
        terms.append(Term((radial - 1) * radial_part.coefficient + latent_gain, latent))
        return Correction(denoised, terms, eta)
    if isinstance(radial, Tensor) or radial != 1:
        terms.append(Term((radial - 1) * radial_part.coefficient, latent))
    return Correction(denoised, terms, eta, [radial_part, tangential_part])


def amplify_step(
    latent: Tensor, denoised: Tensor, eta: float, radial: float = 1.0, *, mask: Tensor | None = None
) -> Correction:
    """Apply `compute_step_correction` to tensors of any floating-point dtype."""
    x, d = promote_to_float32(latent, denoised)
    return compute_step_correction(Axis(x, mask), d, eta, radial)._replace(denoised=denoised)
