"""Records the torch operators that a piece of code runs. On a GPU, each that isn't a view is a kernel launch."""

from collections import Counter

from torch.utils._python_dispatch import TorchDispatchMode


class Operators(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.kernels = Counter()

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        name = operator.overloadpacket.__name__
        if not operator.is_view and "empty" not in name:
            self.kernels[name] += 1
        return operator(*args, **kwargs or {})


def kernels(function):
    with Operators() as recorded:
        function()
    return recorded.kernels
