"""What differs between CuPy's arrays and PyTorch's. PyTorch is used only where the user has imported it."""

import importlib
import sys
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import cache, partial
from typing import Any

import cupy
import numpy as np

from dualmode.dtypes import DType, find_dtype
from dualmode.errors import MachineError
from dualmode.gpu.layout import Layout, Span
from dualmode.gpu.protocol import ALIGNMENT, Array, Handle

_FILLED = 0.9


def active_torch() -> Any:
    torch = sys.modules.get("torch")
    return torch if torch is not None and torch.cuda.is_available() else None


@contextmanager
def made_current(stream: Any) -> Iterator[None]:
    """A CuPy stream, in both libraries."""
    with ExitStack() as stack:
        stack.enter_context(stream)
        if torch := active_torch():
            stack.enter_context(torch.cuda.device(stream.device_id))
            stack.enter_context(torch.cuda.stream(torch.cuda.ExternalStream(stream.ptr, stream.device_id)))
        yield


@cache
def known_dtype(dtype: Any) -> DType | None:
    """For NumPy's or PyTorch's."""
    names = getattr(dtype, "names", None)
    return find_dtype(names[0] if names and len(names) == 1 else getattr(dtype, "name", dtype))


class CupyLibrary:
    def layout(self, array: Array) -> Layout:
        return Layout(array.data.ptr, array.shape, array.strides, array.itemsize, known_dtype(array.dtype))

    def empty(self, shape: tuple[int, ...], dtype: DType) -> Array:
        if dtype.short.startswith("fp8"):
            return cupy.empty(shape, np.dtype([(dtype.name, "u1")]))  # CuPy has no fp8: the field's name carries it
        if dtype.short == "bf16":
            return cupy.empty(shape, importlib.import_module("ml_dtypes").bfloat16)
        return cupy.empty(shape, dtype.name)

    def views(self, pool: Array, origins: Sequence[int], copied: Span, model: Array) -> list[Array]:
        """Copies of `model`. The memory in `copied` has been copied to each of the `origins` in `pool`."""
        start = pool.data + (model.data.ptr - copied[0])
        return [cupy.ndarray(model.shape, model.dtype, start + origin, model.strides) for origin in origins]


class TorchLibrary:
    def layout(self, array: Array) -> Layout:
        size = array.element_size()
        strides = tuple(stride * size for stride in array.stride())
        return Layout(array.data_ptr(), tuple(array.shape), strides, size, known_dtype(array.dtype))

    def empty(self, shape: tuple[int, ...], dtype: DType) -> Array:
        try:
            torch = importlib.import_module("torch")
        except ImportError as error:
            raise MachineError("fill() was asked for a PyTorch tensor, but PyTorch is not installed.") from error
        return torch.empty(shape, dtype=getattr(torch, dtype.name), device=f"cuda:{cupy.cuda.Device().id}")

    def views(self, pool: Array, origins: Sequence[int], copied: Span, model: Array) -> list[Array]:
        """Each on a storage of its own: autograd and torch.compile treat tensors of one storage as aliases.

        Where the model's whole storage was copied, they lie in theirs as it does, since cuDNN's RNNs look at that.
        """
        start, end = _storage_span(model)
        offset = model.storage_offset()
        if start < copied[0] or end > copied[1]:
            (start, end), offset = self.layout(model).span, 0
        memory, shape, strides = pool.untyped_storage(), model.shape, model.stride()
        with sys.modules["torch"].inference_mode(model.is_inference()):
            storages = (memory[at : at + end - start] for at in (origin + start - copied[0] for origin in origins))
            views = [model.new_empty(0).set_(storage, offset, shape, strides) for storage in storages]
            return [view.requires_grad_() for view in views] if model.requires_grad else views


def _storage_span(tensor: Array) -> Span:
    storage = tensor.untyped_storage()
    return storage.data_ptr(), storage.data_ptr() + storage.nbytes()


Library = CupyLibrary | TorchLibrary
LIBRARIES: dict[str, Library] = {"cupy": CupyLibrary(), "torch": TorchLibrary()}


def library_of(value: object) -> Library | None:
    """None for host arrays, and for tensors that are more than strided memory: sparse, quantised or subclassed."""
    if isinstance(value, cupy.ndarray):
        return LIBRARIES["cupy"]
    torch = sys.modules.get("torch")
    tensor: Any = value
    if torch is None or type(value) not in (torch.Tensor, torch.nn.Parameter) or not tensor.is_cuda:
        return None
    special = tensor.is_quantized or tensor.is_nested or tensor.is_conj() or tensor.is_neg()
    return LIBRARIES["torch"] if tensor.layout == torch.strided and not special and _has_memory(tensor) else None


def _has_memory(tensor: Any) -> bool:
    """torch.compile's CUDA graphs take a result's memory back at the next call."""
    try:
        tensor.data_ptr()
    except RuntimeError:
        return False
    return True


def hold(value: Any, device: int) -> Handle | None:
    if issubclass(type(value), cupy.ndarray):
        return Handle(value) if value.device.id == device else None
    torch, kind = sys.modules.get("torch"), type(value)
    if torch is None or not issubclass(kind, torch.Tensor):
        return None
    with suppress(RuntimeError, ValueError):  # a lazy module's parameter has no memory yet
        if kind.__torch_dispatch__ is torch.Tensor.__torch_dispatch__ and value.get_device() == device:
            contents = value.data if type(value.data) is torch.Tensor else value.data.as_subclass(torch.Tensor)
            if library_of(contents) and contents.data_ptr() and _storage_span(contents)[0]:
                return Handle(contents, partial(setattr, value, "data"))
    return None


def flat_buffers(arrays: Sequence[Array]) -> list[Array]:
    sharing = defaultdict(list)
    for array in arrays:
        if library_of(array) is LIBRARIES["torch"]:
            sharing[_storage_span(array)].append(array)
    found = []
    for (start, end), (first, *others) in sharing.items():
        sizes = {tensor.data_ptr(): tensor.nbytes for tensor in (first, *others)}
        if max(sizes.values()) < (end - start) * _FILLED <= sum(sizes.values()):
            with sys.modules["torch"].inference_mode(first.is_inference()):
                found.append(first.new_empty(0).set_(first.untyped_storage()))
    return found


def older_allocations(capturing: int) -> list[Span]:
    """PyTorch's live ones, without those of the streams that are being captured: results, and cuBLAS's workspaces."""
    try:
        segments = torch.cuda.memory_snapshot() if (torch := active_torch()) else []
    except RuntimeError:  # only its own allocator keeps the record
        return []
    streams = {capturing, *(segment["stream"] for segment in segments if any(segment["segment_pool_id"]))}
    blocks = (block for segment in segments if segment["stream"] not in streams for block in segment["blocks"])
    live = (block for block in blocks if block["state"] == "active_allocated" and block["size"] > ALIGNMENT)
    return [(block["address"], block["address"] + block["requested_size"]) for block in live]


def to_device(value: Any) -> Array:
    """A number, a NumPy array or a tensor on the host. It takes no arithmetic kernel, so nothing is compiled."""
    if hasattr(value, "detach"):
        return value.detach().resolve_conj().to(f"cuda:{cupy.cuda.Device().id}")
    return cupy.asarray(np.array(value, order="C"))
