"""Traces a torch module into an ONNX graph whose batch size is free.

It uses torch's TorchScript exporter. A trace records the operations on tensors and not the Python
around them, so what is turned into a Python number becomes a constant.
"""

import builtins
import io
import math
import os
import sys
import traceback
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from types import EllipsisType
from typing import Any, NamedTuple

import onnx
import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from runner.parallel import torch_setup

OPSET = 17  # the first with LayerNormalization
STDOUT = 1  # its file descriptor
KNOWN_CODE = Path(torch.__file__).parent, Path(__file__).parents[1]
TO_PYTHON = {
    getattr(Tensor, name)
    for name in ("__bool__", "__int__", "__float__", "__array__", "item", "tolist", "numpy")
}


class Trace(NamedTuple):
    model: onnx.ModelProto  # its inputs are `input_0`, `input_1` and so on, without the unused
    constants: list[str]  # the lines of users' code at which a tensor became a Python value


def trace(module: nn.Module, inputs: Sequence[Tensor], outputs: int) -> Trace:
    """Trace the module on these example inputs. Each input and output has the batch first."""
    input_names = [f"input_{number}" for number in range(len(inputs))]
    output_names = [f"output_{number}" for number in range(outputs)]
    file = io.BytesIO()
    traceable = _Traceable(module).eval()
    with warnings.catch_warnings(action="ignore"), kernels_off(), _no_stdout(), torch.no_grad():
        torch.onnx.export(
            traceable,
            tuple(inputs),
            file,  # type: ignore[arg-type]
            dynamo=False,
            opset_version=OPSET,
            input_names=input_names,
            output_names=output_names,
            dynamic_axes={name: {0: "batch"} for name in input_names + output_names},
        )
    return Trace(onnx.load_from_string(file.getvalue()), sorted(traceable.constants))


@contextmanager
def kernels_off() -> Iterator[None]:
    """Use plain torch within the block: a trace cannot follow a kernel into numba."""
    before = torch_setup.settings
    torch_setup.settings = before._replace(kernels=False)
    try:
        yield
    finally:
        torch_setup.settings = before


@contextmanager
def _no_stdout() -> Iterator[None]:
    """Discard stdout, to which the exporter's C++ prints the whole graph when it fails."""
    sys.stdout.flush()
    before = os.dup(STDOUT)
    try:
        with Path(os.devnull).open("w") as nowhere:
            os.dup2(nowhere.fileno(), STDOUT)
        yield
    finally:
        os.dup2(before, STDOUT)
        os.close(before)


class _Traceable(nn.Module):
    def __init__(self, module: nn.Module) -> None:
        super().__init__()
        self.module = module
        self.constants: set[str] = set()

    def forward(self, *inputs: Tensor) -> Any:
        with _traced_len(), _Exportable(self.constants):
            return self.module(*inputs)


@contextmanager
def _traced_len() -> Iterator[None]:
    """Within it `len(tensor)` is `tensor.shape[0]`, which a trace follows, in users' code too.

    No method of a tensor can do this: Python makes an int of whatever `__len__` returns.
    """
    plain_len = builtins.len

    def traced_len(value: Any, /) -> int:
        return value.shape[0] if isinstance(value, Tensor) and value.ndim else plain_len(value)

    builtins.len = traced_len
    try:
        yield
    finally:
        builtins.len = plain_len


class _Exportable(TorchFunctionMode):
    """Replaces the operations that the exporter lacks, or gets wrong, with equivalent ones.

    It adds to `constants` the lines of users' code at which a tensor becomes a Python value.
    """

    def __init__(self, constants: set[str]) -> None:
        super().__init__()
        self.constants = constants

    def __torch_function__(
        self, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        for argument in args:
            if isinstance(argument, nn.Parameter):  # of a network that is no submodule, as in NFSP
                argument.requires_grad = False
        if function in TO_PYTHON and (line := _users_line()):
            self.constants.add(line)
        return REPLACEMENTS.get(function, function)(*args, **(kwargs or {}))


def _users_line() -> str | None:
    """Where the operation in hand was called, unless that is in the runner."""
    for frame, line in traceback.walk_stack(sys._getframe(2)):
        file = Path(frame.f_code.co_filename)
        if file.name not in ("_tensor.py", "overrides.py"):  # through which torch passes it on
            return None if any(map(file.is_relative_to, KNOWN_CODE)) else f"{file}, line {line}"
    return None


def _argsort(x: Tensor, dim: int = -1, descending: bool = False, stable: bool = False) -> Tensor:
    """ONNX's TopK, which this becomes, is always stable."""
    return x.sort(dim, descending).indices


def _take_along_dim(x: Tensor, indices: Tensor, dim: int) -> Tensor:
    sizes = [-1 if axis == dim % x.ndim else size for axis, size in enumerate(x.shape)]
    return x.gather(dim, indices.expand(sizes))


def _index_add(x: Tensor, dim: int, index: Tensor, source: Tensor, *, alpha: float = 1) -> Tensor:
    """The exporter's own drops all but one of the rows that have the same index."""
    along_dim = [-1 if axis == dim % x.ndim else 1 for axis in range(x.ndim)]
    return x.scatter_add(dim, index.reshape(along_dim).expand_as(source), alpha * source)


def _unflatten(x: Tensor, dim: int, sizes: Sequence[Any]) -> Tensor:
    """The exporter's own can fix the batch size of the example."""
    dim %= x.ndim
    known = [size for size in sizes if isinstance(size, Tensor) or size != -1]
    if len(known) < len(sizes):
        rest = x.shape[dim] // math.prod(known)
        sizes = [size if isinstance(size, Tensor) or size != -1 else rest for size in sizes]
    return _reshape(x, *x.shape[:dim], *sizes, *x.shape[dim + 1 :])


def _flatten(x: Tensor, start_dim: int = 0, end_dim: int = -1) -> Tensor:
    if not _has_empty_rows(x):
        return x.flatten(start_dim, end_dim)
    start, stop = start_dim % x.ndim, end_dim % x.ndim + 1
    return _reshape(x, *x.shape[:start], math.prod(x.shape[start:stop]), *x.shape[stop:])


def _reshape(x: Tensor, *sizes: Any) -> Tensor:
    """To ONNX a size of 0 means "as before", and the exporter divides by it."""
    return x.new_zeros(*sizes) if _has_empty_rows(x) else x.reshape(*sizes)


def _view(x: Tensor, *sizes: Any) -> Tensor:
    return _reshape(x, *sizes) if _has_empty_rows(x) else x.view(*sizes)


def _has_empty_rows(x: Tensor) -> bool:
    """Whether its rows have no elements, as the discrete part of a continuous action."""
    return 0 in x.shape[1:]


def _set_item(x: Tensor, index: Any, value: Any) -> None:
    """For `x[..., places] = value`, the exporter writes a broken graph."""
    match index:
        case tuple([EllipsisType(), list() as places]):
            columns = torch.tensor(places).expand_as(value)
            x.scatter_(x.ndim - 1, columns, value)
        case _:
            x[index] = value


def _eye(*sizes: int, dtype: torch.dtype = torch.float32, device: Any = None) -> Tensor:
    """onnxruntime has none of booleans."""
    return torch.eye(*sizes, device=device).to(dtype)


def _layer_norm(x: Tensor, shape: Sequence[Any], *args: Any, **kwargs: Any) -> Tensor:
    """The exporter needs the shape as plain numbers."""
    return nn.functional.layer_norm(x, [int(size) for size in shape], *args, **kwargs)


REPLACEMENTS: dict[Any, Callable[..., Any]] = {
    Tensor.argsort: _argsort,
    Tensor.index_add: _index_add,
    Tensor.mT.__get__: lambda x: x.transpose(-2, -1),  # type: ignore[attr-defined]
    Tensor.take_along_dim: _take_along_dim,
    Tensor.unflatten: _unflatten,
    Tensor.flatten: _flatten,
    Tensor.reshape: _reshape,
    Tensor.view: _view,
    Tensor.__setitem__: _set_item,
    torch.eye: _eye,
    nn.functional.layer_norm: _layer_norm,
}
