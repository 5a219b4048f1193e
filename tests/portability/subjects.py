"""Kernels on which tilemu and pyasc should agree: every form of every call, and random programs."""

import collections.abc
import enum
import inspect
import random
import textwrap
import typing

from tilemu import asc
from tilemu.frontends.pyasc.portability import api

SCRIPT = """\
import numpy as np
from tilemu import asc

try:
    from asc.language.core.struct import Field, Struct
except ImportError:
    Field, Struct = asc.Field, asc.Struct

class Tiling(Struct):
    a = Field(dtype=asc.int32, default=1)

@asc.jit
def same(v):
    return v

@asc.jit
def scaled(k: asc.ConstExpr[int]):
    pass

def plain(v):
    return v

@asc.jit
def kernel(x, n, f, u, w, s, c: asc.ConstExpr[int]):
    pipe = asc.TPipe()
    g = asc.GlobalTensor()
    g.set_global_buffer(x)
    t = asc.LocalTensor(asc.float32, asc.TPosition.VECIN, 0, 64)
{}

ARGUMENTS = np.zeros(8, np.float32), 3, 1.5, np.uint32(3), np.int64(3), Tiling(), 1
if __name__ == "__main__":
    kernel[1](*ARGUMENTS)
"""


def script(body):
    return SCRIPT.format(textwrap.indent(body, "    "))


# The element types that a call's tensors need, where float32 will not do.
ELEMENTS = {
    "bitwise_and bitwise_or bitwise_not shift_left shift_right adv.xor": {"": "int16"},
    "add_deq_relu": {"": "int32", "dst": "half"},
    "add_relu_cast sub_relu_cast mul_cast": {"": "half", "dst": "int8"},
    "bilinear_interpolation": {"": "half", "src0_offset": "uint32"},
    "transpose": {"": "half", "shared_tmp_buffer": "uint8"},
    "gather_mask": {"src1_pattern": "uint32"},
    "trans_data_to_5hd": {"": "half", "dst": "uint64", "src": "uint64"},
}
SAMPLES = {
    "GlobalTensor": ["g"],
    "int": ["1", "n"],
    "float": ["1.0", "f"],
    "bool": ["True", "n > 0"],
    "DataType": ["asc.float32"],
    "DataCopyPadExtParams": ["asc.DataCopyPadExtParams(asc.float32)"],
    "ShapeInfo": ["asc.ShapeInfo(asc.array(asc.uint32, [8, 8]))", "asc.ShapeInfo([8, 8])"],
    "MrgSort4Info": ["asc.MrgSort4Info([8, 8, 8, 8])"],
    "VdeqInfo": ["asc.VdeqInfo([1.0] * 16, [0] * 16, [True] * 16)"],
    "Nd2NzParams": ["asc.Nd2NzParams(1, 1, 1, 1, 1, 1, 1, 1)"],
    "Nz2NdParamsFull": ["asc.Nz2NdParamsFull(1, 1, 1, 1, 1, 1, 1)"],
    "SoftMaxTiling": ["asc.adv.SoftmaxTiling()"],
    "SliceInfo": ["asc.SliceInfo(0, 7, 0, 1, 8)", "asc.SliceInfo()"],
    "object": ["1"],
    "NoneType": ["None"],
}


def samples(call, name, hint):
    if typing.get_origin(hint) is collections.abc.Sequence:
        items = samples(call, name, typing.get_args(hint)[0])
        if name == "sort_list":
            return ["asc.MrgSortSrcList(asc.float32, t, t, t, t)", "[t, t]"]
        size = {"mask": 2, "dst_list": 16, "src_list": 16}.get(name, 4)
        return [*(f"[{item}] * {size}" for item in items), f"({items[0]},) * {size}"]
    if typing.get_args(hint):
        return [text for option in typing.get_args(hint) for text in samples(call, name, option)]
    if hint is asc.LocalTensor:
        types = next((types for calls, types in ELEMENTS.items() if call in calls.split()), {})
        return [f"t.reinterpret_cast(asc.{types.get(name) or types.get('', 'float32')})"]
    if (call, name) == ("gatherb", "repeat_params"):  # tilemu has one class for two of pyasc's
        return ["asc.GatherRepeatParams()"]
    if hint.__name__ in SAMPLES:
        return SAMPLES[hint.__name__]
    home = "asc" if hint.__name__ in asc.__all__ else "asc.adv"
    return [f"{home}.{hint.__name__}" + (f".{next(iter(hint)).name}" if issubclass(hint, enum.Enum) else "()")]


def calls():
    """Each form by position and by keyword, with each optional parameter, and with each kind of value for each."""
    functions = [getattr(module, name) for module in (asc, asc.adv) for name in module.__all__]
    for function in (function for function in functions if hasattr(function, "signatures")):
        call = api.name_of(function)
        for signature in function.signatures if call in api.NAMES else ():
            values = {name: samples(call, name, p.annotation) for name, p in signature.parameters.items()}
            needed = {n: values[n][0] for n, p in signature.parameters.items() if p.default is inspect.Parameter.empty}
            variants = [needed | {name: value} for name in values for value in values[name]]
            yield f"asc.{call}({', '.join(f'{name}={value}' for name, value in needed.items())})"
            if signature.return_annotation is int:
                yield f"k = n + asc.{call}({', '.join(needed.values())})"
                yield f"k = asc.{call}({', '.join(needed.values())}) + 1"
            yield f"asc.{call}({', '.join(options[0] for options in values.values())})"
            for given in (needed, *variants):
                texts = (value if name in needed else f"{name}={value}" for name, value in given.items())
                yield f"asc.{call}({', '.join(texts)})"


def program(seed):
    """Scalar code that is valid Python, with the mistakes that authors make now and then."""
    rng = random.Random(seed)
    bound, counters = ["n", "c", "s.a", "asc.get_block_idx()"], iter(range(99))

    def value(depth=0):
        if depth > 1 or rng.random() < 0.5:
            return rng.choice([*bound, *bound, "1", "8", "n", rng.choice(["w", "u", "t.get_size()", "n"])])
        a, b = value(depth + 1), value(depth + 1)
        common = [f"({a} + {b})", f"({a} * {b})", f"({a} // 4)", f"asc.number({a}, asc.int32)", f"asc.ceildiv({a}, 8)"]
        return rng.choice([*common * 3, f"same({a})", f"({a} if {test(2)} else {b})", f"-{a}", f"({a} & 7)"])

    def test(depth=1):
        simple = f"{value(depth)} {rng.choice(['<', '==', '>='])} {value(depth)}"
        return rng.choice([simple] * 8 + [f"{simple} and {value(2)} > 0", f"not {simple}", value(2)])

    def block(depth):
        for _ in range(rng.randint(1, 3)):
            kind = rng.choice(["assign"] * 3 + ["use", "use"] + ["if", "if", "for", "unroll"] * (depth < 2))
            if kind == "assign":
                name, text = rng.choice("abd"), value()
                yield f"{name} {rng.choice(['=', '+=']) if name in bound else '='} {text}"
                bound.append(name)
            elif kind == "use":
                yield rng.choice([f"asc.exp(t, t, {value()})", f"asc.exp(t[{value()}:], t, 8)", f"scaled({value(2)})"])
            else:
                heads = {
                    "if": [f"if {test()}:", *["else:"] * rng.randint(0, 1)],
                    "for": [f"for i{next(counters)} in range({value()}):"],
                    "unroll": [f"for i{next(counters)} in asc.static_range(2):"],
                }
                for head in heads[kind]:
                    known = list(bound)
                    yield head
                    yield from (f"    {line}" for line in block(depth + 1))
                    if kind == "if" or rng.random() < 0.8:
                        bound[:] = known

    bound += "ab"
    return "\n".join([f"a = {rng.choice(['n + 1', 'n * c', 'n + 2', '0'])}", "b = n - 1", *block(0), *block(0)])
