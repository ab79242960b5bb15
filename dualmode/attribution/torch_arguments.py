"""An operator's arguments, from what torch.profiler records of them with `record_shapes=True`."""

from itertools import zip_longest
from typing import Any

import msgspec

from dualmode.attribution.tensors import OperatorUse, TensorSpec
from dualmode.dtypes import dtype_of

# As GCC, Clang and MSVC spell them.
_SPELLINGS = {
    "float64": ("double",),
    "float32": ("float",),
    "float16": ("c10::Half",),
    "bfloat16": ("c10::BFloat16",),
    "float8_e4m3fn": ("c10::Float8_e4m3fn",),
    "float8_e5m2": ("c10::Float8_e5m2",),
    "int8": ("signed char",),
    "int16": ("short int", "short"),
    "int32": ("int",),
    "int64": ("long int", "long", "long long", "__int64"),
    "uint8": ("unsigned char",),
    "uint16": ("short unsigned int", "unsigned short"),
    "uint32": ("unsigned int",),
    "uint64": ("long unsigned int", "unsigned long"),
    "bool": ("bool",),
    "complex64": ("c10::complex<float>",),
    "complex128": ("c10::complex<double>",),
}
_DTYPES = {spelling: dtype_of(name) for name, spellings in _SPELLINGS.items() for spelling in spellings}
_NO_TENSOR = ("", "Scalar", "ScalarList", "GenericList", "Int", "Double", "Bool", "Device", "String")
# A Python number reaches an operator as a tensor on the host, with no axes and one of these types.
_NUMBERS = ("float64", "int64")
# A trace does not name the overload. These have their `out=` form when a tensor follows this many arguments.
_OUT_AFTER = {
    **dict.fromkeys(("abs", "neg", "exp", "log", "sqrt", "rsqrt", "sigmoid", "tanh", "silu", "ceil", "floor"), 1),
    **dict.fromkeys(("mm", "bmm", "mv", "_int_mm", "mul", "div", "pow", "cat", "eq", "ne", "lt", "le", "gt", "ge"), 2),
    **dict.fromkeys(("add", "sub", "arange", "index_select", "where", "clamp", "_softmax", "_log_softmax"), 3),
    **dict.fromkeys(("gather", "sum", "mean"), 4),
    **dict.fromkeys(("addmm", "baddbmm", "addmv"), 5),
}

_Lengths = list[int | list[int]]
_decode = msgspec.json.Decoder(
    tuple[list[_Lengths], list[_Lengths] | None, list[str] | None, list[str] | None], strict=False
).decode


def operator_use(name: str, inputs: bytes) -> OperatorUse | None:
    """`inputs` is as in `HostEvents.operators`. None if it has a form that is not known."""
    try:
        columns: list[Any] = [column or () for column in _decode(inputs)]
        arguments = [_argument(at, *recorded) for at, recorded in enumerate(zip_longest(*columns))]
    except (msgspec.DecodeError, TypeError):
        return None
    last = len(arguments) - 1
    has_out = _OUT_AFTER.get(name.removeprefix("aten::")) == last and isinstance(arguments[last], TensorSpec)
    return OperatorUse(name, arguments, filled=(last,) if has_out else ())


def _argument(position: int, dims: Any, strides: Any, kind: str | None, value: str | None) -> object:
    if dims and isinstance(dims[0], list):
        return [_tensor(*each) for each in zip_longest(dims, strides or ())]
    if kind == "TensorList":  # it has too many tensors for the profiler to record
        return None
    if not dims and (kind is None or kind in _NO_TENSOR):
        return _value(value or "")
    tensor = _tensor(dims, strides)._replace(dtype=_DTYPES.get(kind or ""))
    return tensor._replace(on_host=bool(position and not dims and tensor.dtype and tensor.dtype.name in _NUMBERS))


def _tensor(dims: list[int], strides: list[int] | None) -> TensorSpec:
    known = strides is not None and len(strides) == len(dims)
    return TensorSpec(tuple(map(int, dims)), tuple(map(int, strides or ())) if known else None)


def _value(text: str) -> object:
    """A number, a flag or a list of them, as C++ prints it: `0.`, `True`, `[1, 1]`."""
    if text.startswith("["):
        return [_value(part.strip()) for part in text.strip("[]").split(",") if part.strip()]
    if text in ("True", "False"):
        return text == "True"
    try:
        return int(text) if text.lstrip("-").isdecimal() else float(text)
    except ValueError:
        return None
