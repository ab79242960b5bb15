"""Element types, under the names that CuPy, NumPy, PyTorch and GEMM libraries give them."""

from dataclasses import dataclass
from typing import Any

from dualmode.errors import UsageError


@dataclass(frozen=True)
class DType:
    """`name` is NumPy's and PyTorch's spelling. A floating type has its smallest positive value in `tiny`."""

    name: str
    short: str
    itemsize: int
    tiny: float = 0.0
    aliases: tuple[str, ...] = ()

    @property
    def floating(self) -> bool:
        return self.tiny > 0


DTYPES = (
    DType("float64", "fp64", 8, 2.0**-1074, ("f64", "double")),
    DType("float32", "fp32", 4, 2.0**-149, ("f32", "float", "single")),
    DType("float16", "fp16", 2, 2.0**-24, ("f16", "half")),
    DType("bfloat16", "bf16", 2, 2.0**-133),
    DType("float8_e4m3fn", "fp8", 1, 2.0**-9, ("e4m3", "fp8_e4m3", "float8")),
    DType("float8_e5m2", "fp8_e5m2", 1, 2.0**-16, ("e5m2",)),
    DType("int8", "int8", 1, aliases=("i8",)),
    DType("int16", "int16", 2, aliases=("i16",)),
    DType("int32", "int32", 4, aliases=("i32",)),
    DType("int64", "int64", 8, aliases=("i64",)),
    DType("uint8", "uint8", 1, aliases=("u8",)),
    DType("uint16", "uint16", 2, aliases=("u16",)),
    DType("uint32", "uint32", 4, aliases=("u32",)),
    DType("uint64", "uint64", 8, aliases=("u64",)),
    DType("bool", "bool", 1),
    DType("complex64", "complex64", 8, 2.0**-149, ("c64",)),
    DType("complex128", "complex128", 16, 2.0**-1074, ("c128",)),
)
_BY_NAME = {name: dtype for dtype in DTYPES for name in (dtype.name, dtype.short, *dtype.aliases)}


def find_dtype(spelling: object) -> DType | None:
    """The type that a name, or a NumPy, CuPy or PyTorch dtype, stands for: `torch.bfloat16` is bf16."""
    if spelling is float:
        return _BY_NAME["float64"]
    text = spelling.__name__ if isinstance(spelling, type) else str(spelling)
    return _BY_NAME.get(text.strip().lower().rpartition(".")[2])


def dtype_of(spelling: object) -> DType:
    if (dtype := find_dtype(spelling)) is None:
        raise UsageError(f"Unknown dtype {spelling!r}. Valid: {', '.join(dtype.name for dtype in DTYPES)}.")
    return dtype


def python_scalar(value: Any) -> Any:
    """Python's own number for NumPy's, and anything else as it is."""
    return value.item() if hasattr(value, "item") and not isinstance(value, type) else value
