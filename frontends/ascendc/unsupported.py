"""Why the headers lack a name, for the compiler's error about it."""

import re

_CUBE = re.compile(
    r"Mmad\w*|LoadData\w*|LoadImageToLocal|InitConstValue|Fixpipe\w*|SetFixp\w+|SetFmatrix|SetLoadData\w+|Conv[23]D\w*"
    r"|Gemm|[Mm]atmul\w*|TCubeTiling|CubeFormat|REGIST_MATMUL_OBJ|MultiCoreMatmulTiling|TSCM|SetHF32\w+|SetMMLayout\w+"
)
_LATER_CHIPS = re.compile(
    r"Reg|MicroAPI|Simt|asc_vf_call|Subs|Divs|Ands|Ors|Neg|Prelu|Mull|(?:Fused)?(?:AbsSub|ExpSub|MulsCast)|Truncate"
    r"|(?:De)?Interleave|Scatter|Atomic(?:Add|Cas|Exch|Max|Min)|(?:Set|Get|Reset)CtrlSpr|SetSaturation\w+"
    r"|GetUintDivMagicAndShift|(?:Set|Reset)LoopModePara|LoopModeParams|PaddingMode|NdDma\w+|MultiCopy\w+|Mutex"
)
_EARLIER_CHIPS = re.compile(r"MrgSort4|RpSort16|Proposal(?:Concat|Extract)|VectorPadding")
_MISSING = re.compile(
    r"'(?:\w+::)*(\w+)' (?:is not a member of|was not declared|has not been declared|does not name a|in namespace)"
    r"|(?:no (?:member|type|template) named|undeclared identifier|unknown type name) '(\w+)'"
    r"|arguments to '(\w+)' that depend"
)
_DOCS = "docs/ascendc.md says what is covered."


def explain(error: str) -> list[str]:
    if not (missing := _MISSING.search(error)):
        return []
    name = next(filter(None, missing.groups()))
    if _CUBE.fullmatch(name):
        return [f"tilemu emulates the vector core and does not support {name}: it belongs to the cube core."]
    if _LATER_CHIPS.fullmatch(name) or _EARLIER_CHIPS.fullmatch(name):
        return [f"tilemu does not support {name}: the Atlas A2 has no such call."]
    if name.startswith(("DTYPE_", "ORIG_DTYPE_")) or name == "TILING_KEY_VAR":
        return [f"The vendor's build defines {name}. Give it here with -D {name}=..., or defines={{...}}."]
    if name == "TilemuTilingData":
        return ["GET_TILING_DATA needs the struct's name: put REGISTER_TILING_DEFAULT(YourStruct); before it."]
    if name[0].isupper() or re.match(r"acl|asc_|vc[mo]|vsel|copy_|set_", name):
        return [f"If {name} is one of the vendor's names, tilemu does not support it; {_DOCS}"]
    return []
