"""The API's phrases in messages, as C++ writes them."""

import re

from tilemu.frontends.ascendc.library_calls import HIGH_LEVEL
from tilemu.frontends.ascendc.signatures import BASIC, TABLE, camel_case, spellings

_NAMES = {name.removeprefix("adv_"): camel_case(name.removeprefix("adv_")) for name in TABLE}
_NAMES |= {function.call.removeprefix("adv_"): spellings(function)[0] for function in HIGH_LEVEL + BASIC}
_NAMES |= {"repeat_times": "repeatTime", "enque": "EnQue", "deque": "DeQue", "topk": "TopK", "dequant": "AscendDequant"}
_NAMES |= {f"{verb}_event_id": f"{verb.title()}EventID" for verb in ("alloc", "fetch", "release")}
# Any other name is a parameter's.
_METHOD = re.compile(r"(?:alloc|free|get|set|init|has|reset|reinterpret|pop|destroy|trap|scalar)(?:_|$)")
_TEMPLATES = {"set_flag": "<HardEvent::{}>(id)", "wait_flag": "<HardEvent::{}>(id)", "pipe_barrier": "<{}>()"}
_CALL = re.compile(r"(?:adv\.)?([a-z]\w*)(?:\((.*)\))?")


def spell(phrase: str) -> str:
    if not (call := _CALL.fullmatch(phrase)):
        return _arguments(phrase)
    name, arguments = call.groups()
    spelt = _NAMES.get(name) or camel_case(name, capital=bool(_METHOD.match(name)))
    if arguments is None:
        return spelt
    return spelt + _TEMPLATES.get(name, "({})").format(_arguments(arguments))


def _arguments(text: str) -> str:
    text = re.sub(r"\b[a-z]+(_[a-z0-9]+)+\b", lambda name: camel_case(name[0], False), text)
    return re.sub(r"\b(True|False)\b", lambda value: value[0].lower(), text)
