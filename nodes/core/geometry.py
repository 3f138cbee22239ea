"""Inner products and projections, for each batch item."""

import math
from functools import cached_property

import torch
from torch import Tensor

TINY = torch.finfo(torch.float32).tiny
# Two predictions closer than this fraction of the latent's norm differ only by fp32 rounding.
ROUNDING_TOLERANCE = 4e-6
# A longer sum is split into chunks, which keeps fp32 accurate and lets threads share the work.
MAX_CHUNK_LENGTH = 2**18


def promote_to_float32(*tensors: Tensor) -> tuple[Tensor, ...]:
    """Return `tensors` in one dtype, fp32 or wider, since half-precision sums overflow at real sizes."""
    dtypes = {tensor.dtype for tensor in tensors}
    dtype = torch.float64 if torch.float64 in dtypes else torch.float32
    return tensors if dtypes == {dtype} else tuple(tensor.to(dtype) for tensor in tensors)


def compute_inner_product(a: Tensor, b: Tensor) -> Tensor:
    """Return <a, b> for each batch item, in a shape that broadcasts against `a`."""
    batch_size = a.shape[0]
    length = a.numel() // batch_size
    if batch_size == 1 and length <= MAX_CHUNK_LENGTH:
        return a.ravel().dot(b.ravel())
    chunk_count = math.gcd(length, 2 ** ((length - 1) // MAX_CHUNK_LENGTH).bit_length())
    row_count = batch_size * chunk_count
    # Unlike `bmm`, `baddbmm_` is exempt from autocast. With beta 0 it ignores the uninitialised values.
    sums = a.new_empty(row_count, 1, 1).baddbmm_(a.reshape(row_count, 1, -1), b.reshape(row_count, 1, -1).mT, beta=0)
    if chunk_count > 1:
        sums = sums.view(batch_size, chunk_count).sum(1)
    return reshape_per_item(sums, a)


def reshape_per_item(values: Tensor, tensor: Tensor) -> Tensor:
    """Return `values`, one for each batch item, in a shape that broadcasts against `tensor`."""
    return values.view(-1, *[1] * (tensor.ndim - 1))


def reuse_buffer(temporary: Tensor) -> Tensor | None:
    """Return `temporary` as an operator's `out`, which saves memory traffic, unless autograd may need its values."""
    return None if torch.is_grad_enabled() else temporary


class Axis:
    """The direction of `vector`, under an inner product that `mask` weights."""

    def __init__(self, vector: Tensor, mask: Tensor | None = None) -> None:
        self.vector = vector
        self.mask = mask

    @cached_property
    def _masked_vector(self) -> Tensor:
        return self.vector if self.mask is None else self.vector * self.mask.to(self.vector.dtype)

    @cached_property
    def squared_norm(self) -> Tensor:
        return self.compute_inner_product(self.vector)

    def compute_inner_product(self, other: Tensor) -> Tensor:
        return compute_inner_product(other, self._masked_vector)

    def compute_projection_coefficient(self, other: Tensor) -> Tensor:
        """Return the c for which c * vector is the projection of `other`, or 0 where that is undefined."""
        return self.compute_inner_product(other).div(self.squared_norm).nan_to_num(0, 0, 0)

    def decompose(self, other: Tensor, is_temporary: bool = False) -> tuple[Tensor, "Axis"]:
        """Return c and T(other), where other = c * vector + T(other). A temporary `other` may be overwritten."""
        coefficient = self.compute_projection_coefficient(other)
        out = reuse_buffer(other) if is_temporary else None
        return coefficient, Axis(torch.addcmul(other, self.vector, coefficient, value=-1, out=out), self.mask)
