"""Counts the torch operators that a function dispatches. On a GPU, each one except a view is a kernel launch."""

from collections import Counter
from collections.abc import Callable
from typing import Any

from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode


def _is_copy(result: Any, source: Tensor) -> bool:
    """`to`, `reshape` and `flatten` are declared as views, but copy where they must."""
    return isinstance(result, Tensor) and result.untyped_storage().data_ptr() != source.untyped_storage().data_ptr()


class OperatorCounter(TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()
        self.counts: Counter[str] = Counter()

    def __torch_dispatch__(self, operator: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = operator.overloadpacket.__name__
        result = operator(*args, **kwargs or {})
        is_view = operator.is_view and not _is_copy(result, args[0])
        if not is_view and "empty" not in name:
            self.counts[name] += 1
        return result


def count_operators(function: Callable[[], object]) -> Counter[str]:
    """Return the dispatch count of each operator, excluding views and uninitialized allocations."""
    counter = OperatorCounter()
    with counter:
        function()
    return counter.counts
