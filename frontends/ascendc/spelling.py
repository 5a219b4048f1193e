"""The API's phrases in messages, as C++ writes them."""

import re

from tilemu.frontends.ascendc.library_calls import HIGH_LEVEL
from tilemu.frontends.ascendc.signatures import BASIC, camel_case, spellings

_NAMES = {function.call.removeprefix("adv_"): spellings(function)[0] for function in HIGH_LEVEL + BASIC}
_NAMES |= {"enque": "EnQue", "deque": "DeQue", "topk": "TopK", "dequant": "AscendDequant"}
_NAMES |= {f"{verb}_event_id": f"{verb.title()}EventID" for verb in ("alloc", "fetch", "release")}
_TEMPLATES = {"set_flag": "<HardEvent::{}>(id)", "wait_flag": "<HardEvent::{}>(id)", "pipe_barrier": "<{}>()"}
_CALL = re.compile(r"(?:adv\.)?([a-z]\w*)(?:\((.*)\))?")


def spell(phrase: str) -> str:
    if not (call := _CALL.fullmatch(phrase)):
        return _arguments(phrase)
    name, arguments = call.groups()
    if name.startswith("is_"):
        return _arguments(phrase)
    spelt = _NAMES.get(name) or camel_case(name)
    if arguments is None:
        return spelt
    return spelt + _TEMPLATES.get(name, "({})").format(_arguments(arguments))


def _arguments(text: str) -> str:
    text = re.sub(r"\b[a-z]+(_[a-z0-9]+)+\b", lambda name: camel_case(name[0], False), text)
    return re.sub(r"\b(True|False)\b", lambda value: value[0].lower(), text)
