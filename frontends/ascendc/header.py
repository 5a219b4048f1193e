"""The generated part of the headers: a C++ overload for each signature, which forwards to its form in the table."""

import re
from collections.abc import Iterable, Iterator, Mapping
from functools import cache as once
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

from tilemu.emulator.chips import Chip
from tilemu.emulator.runtime.calls import Form
from tilemu.emulator.runtime.params import ShapeInfo
from tilemu.emulator.runtime.tensors import GlobalTensor, GmView, LocalTensor, UbView
from tilemu.frontends.ascendc import cache, graph, library_calls, library_host, structs
from tilemu.frontends.ascendc.signatures import BASIC, TABLE, TYPES, Function, camel_case, spellings
from tilemu.frontends.ascendc.structs import ENUM_NAMES, STRUCT_NAMES, STRUCTS, TILINGS, literal, pairs

INCLUDE = Path(__file__).parent / "include"
APPLY_PREFIX = "tilemu_apply_"  # of the function, in a kernel's own file, that launch_by_name.h calls

# The vendor's other headers, by the one of ours that has their names.
_ALIASES = {
    "kernel_operator.h": "kernel_operator_list_tensor_intf.h kernel_operator_intf.h kernel_basic_intf.h "
    "kernel_tensor.h kernel_tpipe.h kernel_common.h kernel_type.h kernel_utils.h kernel_log.h "
    "basic_api/kernel_basic_intf.h basic_api/kernel_vec_intf.h adv_api/kernel_api.h lib/matmul_intf.h "
    + library_calls.HEADERS,
    "tilemu_tilings.h": "kernel_tiling/kernel_tiling.h",
    "tiling/tiling_api.h": "adv_api/tiling_api.h tiling/platform/platform_ascendc.h platform/platform_ascendc.h "
    "register/tilingdata_base.h graph/tensor.h " + library_calls.HOST_HEADERS,
    "acl/acl.h": "acl/acl_rt.h acl/acl_base.h",
}
_AI_CORES = {1001: 100, 2002: 200, 2201: 220, 3510: 310}  # __CCE_AICORE__, by architecture
_DEFAULTS = {"SoftmaxConfig": "SOFTMAX_DEFAULT_CFG", "AscendQuantConfig": "ASCEND_QUANT_DEFAULT_CFG"}
_PARAMETER = re.compile(r"(\w+)(?::([^=?]+))?(?:=([^?]*))?(\?)?")
_TENSORS = {"ub": (UbView, LocalTensor), "gm": (GmView, GlobalTensor)}


class Parameter(NamedTuple):
    name: str
    type: str | None = None
    default: str | None = None  # "" takes away the form's
    in_template: bool = False


def flags(chip: Chip) -> list[str]:
    """The compiler's options for our headers, which it should treat as the system's."""
    generated = folder_of(_files())
    core = _AI_CORES[chip.arch]
    macros = [f"__NPU_ARCH__={chip.arch}", f"__CCE_AICORE__={core}", f"__DAV_C{core}_VEC__", "__DAV_VEC__"]
    macros += [f"TILEMU_UB_BYTES={chip.ub_bytes}", "always_inline="]  # inlining would drop the caller's line
    folders = ["-isystem", str(INCLUDE), "-isystem", str(generated)]
    return [*folders, "-include", "tilemu_prelude.h", *(f"-D{macro}" for macro in macros)]


def folder_of(files: Mapping[str, str]) -> Path:
    """A folder with these headers, by their names."""
    texts = {name: f"#pragma once\n{text}\n" for name, text in files.items()}

    def fill(folder: Path) -> None:
        for name, text in texts.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(text)

    return cache.folder(cache.digest(*texts, *texts.values()), texts, fill)


def launch_flags(sources: Iterable[bytes]) -> list[str]:
    """The options for the headers that the vendor's build makes for ACLRT_LAUNCH_KERNEL, if the sources want any."""
    files = {
        f"aclrtlaunch_{name}.h": "#include <acl/acl.h>\n"
        f"void {APPLY_PREFIX}{name}(const tilemu::AnyArgument*, size_t);\n"
        f'inline const auto aclrtlaunch_{name} = tilemu::ByName({APPLY_PREFIX}{name}, "{name}");'
        for text in sources
        for name in map(bytes.decode, re.findall(rb"\baclrtlaunch_(\w+)\.h\b", text))
    }
    return ["-isystem", str(folder_of(files))] if files else []


@once
def _files() -> dict[str, str]:
    calls = [overload for function in BASIC + library_calls.HIGH_LEVEL for overload in overloads(function)]
    files = {
        "tilemu_prelude.h": "#include <tilemu/bridge.h>\n#include <tilemu/launch_by_name.h>",
        "tilemu_graph_enums.h": f"#define TILEMU_GRAPH_ENUMS\n{graph.enums()}",
        "tilemu_graph_macros.h": f"#ifndef TILEMU_GRAPH_ENUMS\n{graph.macros()}\n#endif",
        "tilemu_enums.h": structs.enum_declarations(),
        "tilemu_structs.h": "\n".join(structs.struct_declaration(name) for name in STRUCTS if name not in TILINGS),
        "tilemu_tilings.h": "\n".join(map(structs.struct_declaration, TILINGS)),
        "tilemu_calls.h": "\n".join(["namespace AscendC {", *calls, *library_calls.spelt_out(), "}"]),
        "tilemu_host_functions.h": "\n".join(library_host.functions()),
    }
    return files | {alias: f"#include <{ours}>" for ours, aliases in _ALIASES.items() for alias in aliases.split()}


def overloads(function: Function) -> Iterator[str]:
    forms, types = TABLE[function.call].forms, pairs(TYPES) | pairs(function.types)
    for signature in function.forms or map(_own_order, forms):
        for parameters in _variants(signature, types):
            number, form = next((item for item in enumerate(forms) if _fits(item[1], parameters)), (0, None))
            if form is None:
                raise TypeError(f"no form of {function.call} has the signature {signature}")
            takes_bits = "mask" in form.accepted and tuple in form.accepted["mask"]
            for bit_mask, name in product([False, True][: 1 + takes_bits], spellings(function)):
                yield _overload(function, name, number, form, parameters, bit_mask)


def _own_order(form: Form) -> str:
    template = [name for name in form.parameters if name.startswith("is_") or name == "half_block"]
    return f"<{' '.join(template)}> {' '.join(name for name in form.parameters if name not in template)}"


def _variants(signature: str, types: dict[str, str]) -> Iterator[list[Parameter]]:
    template, _, plain = signature[1:].partition(">") if signature.startswith("<") else ("", "", signature)
    choices: list[list[Parameter | None]] = []
    for in_template, text in ((True, template), (False, plain)):
        for name, kind, default, optional in _parsed(text):
            kinds: list[Any] = (kind or types.get(name) or "").split("|")
            choices.append([Parameter(name, k or None, "" if optional else default, in_template) for k in kinds])
            choices[-1] += [None] * bool(optional)
    return ([parameter for parameter in choice if parameter] for choice in product(*choices))


def _parsed(text: str) -> list[tuple[Any, ...]]:
    return [match.groups() for match in map(_PARAMETER.fullmatch, text.split()) if match]


def _python_name(parameter: Parameter) -> str | None:
    """The form's parameter that it stands for."""
    if parameter.name[0].isupper():
        return parameter.type  # an element type crosses only if it is named, as in T:dtype
    return parameter.name if parameter.name.islower() else None


def _fits(form: Form, parameters: list[Parameter]) -> bool:
    given = {name: parameter for parameter in parameters if (name := _python_name(parameter))}
    needed = {
        name for name, p in form.parameters.items() if p.default is p.empty and type(None) not in form.accepted[name]
    }
    if not needed <= given.keys() <= form.parameters.keys():
        return False
    for name, parameter in given.items():
        kind = (parameter.type or "").partition("<")[0]
        classes = _TENSORS.get(kind) or ([STRUCTS[kind].python] if kind in STRUCTS else [])
        if classes and tuple not in form.accepted[name] and not set(classes) & set(form.accepted[name]):
            return False
    return True


def _implied_type(form: Form, name: str) -> str:
    if name not in form.accepted:
        return "bool"
    if name == "mask":
        return "uint64_t"
    first = form.accepted[name][0]
    simple = {UbView: "ub<T>", LocalTensor: "ub<T>", GlobalTensor: "gm<T>", bool: "bool", int: "int32_t", float: "T"}
    return (simple | ENUM_NAMES | STRUCT_NAMES)[first]


def _implied_default(form: Form, name: str, kind: str, in_template: bool) -> str:
    if name not in form.parameters:
        return "false"
    default = form.parameters[name].default
    if default is None:
        return _DEFAULTS[kind] if in_template else "{}" * (kind == "SoftMaxShapeInfo")
    return "" if default is form.parameters[name].empty or kind == "float" else literal(default)


def _declared(name: str, kind: str) -> tuple[str, list[str]]:
    """A parameter's declaration, and the C++ values that cross for it."""
    kind, _, length = kind.rstrip("]").partition("[")
    if kind.startswith(("ub<", "gm<")):
        kind = kind.replace("ub<", "LocalTensor<").replace("gm<", "GlobalTensor<")
    if kind == "SliceInfo":
        return f"const {kind} {name}[]", [f"tilemu::Slices({name}, dimValue)"]
    if length:
        declaration = f"const {kind} (&{name})[{length}]" if "<" in kind else f"const {kind} {name}[]"
        return declaration, [f"{name}[{index}]" for index in range(int(length))]
    if kind.startswith("MrgSortSrcList"):
        return f"const {kind}& {name}", [f"{name}.src{index}" for index in range(1, 5)]
    if kind == "value<T>":
        return f"tilemu::Same<T> {name}", [name]
    if kind in ("T", "U"):  # a scalar takes its type from the tensors
        return f"const tilemu::Same<{kind}>& {name}", [name]
    by_reference = "<" in kind or kind in STRUCTS or kind == ShapeInfo.__name__
    return f"const {kind}& {name}" if by_reference else f"{kind.replace('const_', 'const ')} {name}", [name]


def _overload(function: Function, name: str, number: int, form: Form, given: list[Parameter], bit_mask: bool) -> str:
    head, deduced, declarations, texts, values = [], [], [], [], []
    kinds = {p.name: p.type or _implied_type(form, p.name) for p in given if not p.name[0].isupper()}
    letters = sorted({letter for kind in kinds.values() for letter in re.findall(r"\b[TUV]\b", kind)})
    for parameter in given:
        spelt, kind = camel_case(parameter.name, False), kinds.get(parameter.name, "")
        default = parameter.default
        if kind and default is None:
            default = _implied_default(form, parameter.name, kind, parameter.in_template)
        crossing = [spelt]
        if not kind:
            head.append(f"class {spelt}")
            crossing = [f"tilemu::DType<{spelt}>{{}}"]
        elif parameter.in_template:
            head.append(f"{f'const {kind}&' if kind in STRUCTS else kind} {spelt}" + f" = {default}" * bool(default))
        else:
            if kind == "narrow":
                deduced.append(f"class {(kind := camel_case(parameter.name))} = int32_t")
            declaration, crossing = _declared(spelt, "uint64_t[2]" if bit_mask and spelt == "mask" else kind)
            if declaration.startswith("const uint64_t ") and declaration.endswith("[]"):
                # The vendor's are const in some calls only, and a pointer to one of them must match.
                deduced.append(f"class {(element := camel_case(f'{parameter.name}_word'))} = uint64_t")
                declaration = f"{element} {spelt}[]"
            if kind == "T" and not any("<T>" in other for other in kinds.values()):
                declaration = f"T {spelt}"
            declarations.append(
                "[[maybe_unused]] " * (not _python_name(parameter)) + declaration + f" = {default}" * bool(default)
            )
        if python_name := _python_name(parameter):
            holes = ", ".join(["{}"] * len(crossing))
            texts.append(f"{python_name}={holes if len(crossing) == 1 else f'({holes})'}")
            values += crossing
    missing = [letter for letter in letters if f"class {letter}" not in head]
    head = [f"class {x}" for x in missing if x != "V"] + head + ["class V = T"] * ("V" in missing) + deduced

    result = "void" if form.result_type is None else f"{form.result_type.name}_t".replace("bool_t", "bool")
    arguments = ", ".join([f'"{function.call}[{number}]({", ".join(texts)})"', *values])
    writes = _writes(function, kinds)
    body = f"tilemu::Call(tilemu::Writes::{writes}, {arguments});"
    if result != "void":
        body = f"tilemu::Call(tilemu::Writes::{writes}, {arguments}); return tilemu::Answer<{result}>();"
    start = f"template <{', '.join(head)}>" if head else "inline"
    return f"{start} TILEMU_UNWATCHED {result} {name}({', '.join(declarations)}) {{ {body} }}"


def _writes(function: Function, kinds: dict[str, str]) -> str:
    if function.waits:
        return "Both"
    if kinds.get("dst", "").startswith("gm"):
        return "Gm"
    return "Ub" if any(kind.startswith(("ub", "uint64_t[")) for kind in kinds.values()) else "Nothing"
