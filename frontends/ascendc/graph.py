"""The vendor's numbers for element types and formats, and their declarations in C++."""

from typing import NamedTuple


class DataType(NamedTuple):
    name: str  # after DT_
    bits: int
    numpy: str = ""  # "" if no array can hold it
    cpp: str = ""  # in a kernel


def _integers(**numbers: int) -> dict[int, DataType]:
    return {
        number: DataType(name.upper(), int(name.removeprefix("u").removeprefix("int")), name, f"{name}_t")
        for name, number in numbers.items()
    }


DATA_TYPES = {
    0: DataType("FLOAT", 32, "float32", "float"),
    1: DataType("FLOAT16", 16, "float16", "half"),
    **_integers(int8=2, int32=3, uint8=4, int16=6, uint16=7, uint32=8, int64=9, uint64=10),
    11: DataType("DOUBLE", 64, "float64", "double"),
    12: DataType("BOOL", 8, "bool", "bool"),
    13: DataType("STRING", 0),
    16: DataType("COMPLEX64", 64, "complex64", "complex64"),
    17: DataType("COMPLEX128", 128, "complex128", "complex128"),
    18: DataType("QINT8", 8),
    19: DataType("QINT16", 16),
    20: DataType("QINT32", 32),
    21: DataType("QUINT8", 8),
    22: DataType("QUINT16", 16),
    27: DataType("BF16", 16, "bfloat16", "bfloat16_t"),
    28: DataType("UNDEFINED", 0),
    29: DataType("INT4", 4),
    30: DataType("UINT1", 1),
    33: DataType("COMPLEX32", 32),
    34: DataType("HIFLOAT8", 8),
    35: DataType("FLOAT8_E5M2", 8),
    36: DataType("FLOAT8_E4M3FN", 8),
    37: DataType("FLOAT8_E8M0", 8),
    40: DataType("FLOAT4_E2M1", 4),
    41: DataType("FLOAT4_E1M2", 4),
    42: DataType("MAX", 0),
}
BY_NUMPY = {kind.numpy: number for number, kind in DATA_TYPES.items() if kind.numpy}

FORMATS = dict(enumerate("NCHW NHWC ND NC1HWC0 FRACTAL_Z".split()))
FORMATS |= {16: "HWCN", 27: "NDHWC", 29: "FRACTAL_NZ", 30: "NCDHW", 32: "NDC1HWC0", 40: "RESERVED", 47: "NCL"}
ND = 2

DATA_TYPE_NAMES = {number: f"DT_{kind.name}" for number, kind in DATA_TYPES.items()}
FORMAT_NAMES = {number: f"FORMAT_{name}" for number, name in FORMATS.items()}


def macros(prefix: str = "") -> str:
    """For kernels, which compare them in #if. DT_UNDEFINED is left free: the vendor's samples declare their own."""
    names = [*DATA_TYPE_NAMES.items(), *FORMAT_NAMES.items()]
    return "\n".join(f"#define {prefix}{name} {number}" for number, name in names if prefix + name != "DT_UNDEFINED")


def enums() -> str:
    """For hosts. In a program that has kernels too, they take the place of the macros."""

    def enum(name: str, members: dict[int, str]) -> str:
        undefined = "".join(f"#undef {member}\n" for member in members.values())
        body = ", ".join(f"{member} = {number}" for number, member in members.items())
        return f"{undefined}namespace ge {{ enum {name} : int32_t {{ {body} }}; }}"

    def lookup(head: str, answers: dict[int, object], otherwise: str) -> str:
        cases = " ".join(f"case {number}: return {answer};" for number, answer in answers.items())
        return f"namespace tilemu {{ inline {head} {{ switch (+value) {{ {cases} }} return {otherwise}; }} }}"

    return "\n".join(
        [
            enum("DataType", DATA_TYPE_NAMES),
            enum("Format", FORMAT_NAMES),
            lookup("int BitsOf(ge::DataType value)", {n: kind.bits for n, kind in DATA_TYPES.items()}, "0"),
            lookup("const char* NameOf(ge::DataType value)", {n: f'"{t}"' for n, t in DATA_TYPE_NAMES.items()}, '"?"'),
            lookup("const char* NameOf(ge::Format value)", {n: f'"{t}"' for n, t in FORMATS.items()}, '"?"'),
        ]
    )
