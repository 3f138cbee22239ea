"""Inner products and projections for each batch item, and the dtypes that they are computed in."""

import math

import torch
from torch import Tensor

TINY = torch.finfo(torch.float32).tiny
# Two predictions closer than this fraction of the latent's norm differ only by fp32 rounding.
ROUNDING_TOLERANCE = 4e-6
# A longer sum is split into chunks, which keeps fp32 accurate and lets threads share the work.
MAX_CHUNK_LENGTH = 2**18

Scale = Tensor | float  # A tensor broadcasts against the latent.


def promote_to_float32(*tensors: Tensor) -> list[Tensor]:
    """Return `tensors` in one dtype, fp32 or wider, since half-precision sums overflow at real sizes."""
    dtype = torch.float64 if torch.float64 in [tensor.dtype for tensor in tensors] else torch.float32
    return [tensor.to(dtype) for tensor in tensors]


def convert_to_prediction(result: Tensor, denoised: Tensor) -> Tensor:
    """Return `result` in the dtype of `denoised`. Scripts may also read it as its own `prediction` attribute."""
    result = result.to(denoised.dtype)
    alias = result.view_as(result)  # An attribute on `result` itself would be a reference cycle.
    alias.prediction = result  # type: ignore[attr-defined]
    return alias


def compute_inner_product(a: Tensor, b: Tensor) -> Tensor:
    """Return <a, b> for each batch item, in a shape that broadcasts against `a`."""
    batch_size = a.shape[0]
    length = a.numel() // batch_size
    if batch_size == 1 and length <= MAX_CHUNK_LENGTH:
        return a.ravel().dot(b.ravel())
    chunk_count = math.gcd(length, 2 ** ((length - 1) // MAX_CHUNK_LENGTH).bit_length())
    rows = a.reshape(batch_size * chunk_count, 1, -1)
    if a is b:  # Four times as fast on a CPU.
        sums = torch.linalg.vector_norm(rows, dim=2).square()
    else:  # Unlike `bmm`, `baddbmm_` is exempt from autocast. It starts from zeros, since MPS may keep a NaN at beta 0.
        sums = a.new_zeros(len(rows), 1, 1).baddbmm_(rows, b.reshape_as(rows).mT)
    return sums.view(batch_size, chunk_count, *[1] * (a.ndim - 1)).sum(1)


def apply_mask(vector: Tensor, mask: Tensor | None) -> Tensor:
    """Return the operand that makes an inner product with `vector` weighted by `mask`."""
    return vector if mask is None else vector * mask.to(vector.dtype)


def compute_projection_coefficients(x: Tensor, mask: Tensor | None, *vectors: Tensor) -> list[Tensor]:
    """Return <v, x> / <x, x> for each v in `vectors`, so that T(v) = v - coefficient * x. It is 0 where undefined."""
    masked_x = apply_mask(x, mask)
    squared_norm = compute_inner_product(x, masked_x)
    return [(compute_inner_product(vector, masked_x) / squared_norm).nan_to_num(0, 0, 0) for vector in vectors]
