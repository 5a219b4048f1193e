"""The build options that `tilemu run` and `%%ascendc` share."""

import re
from typing import Any

CPP_SUFFIXES = (".asc", ".cpp", ".cc", ".cxx", ".c++", ".cce", ".c")


def _definition(text: str) -> tuple[str, str | None]:
    name, equals, value = text.partition("=")
    return name, value if equals else None


def add_build_options(parser: Any) -> None:
    add = parser.add_argument
    add("-D", dest="defines", type=_definition, action="append", default=[], metavar="NAME=VALUE", help="a macro")
    add("-I", dest="include", action="append", default=[], metavar="DIR", help="a folder to search for headers")
    add("--no-auto-sync", dest="auto_sync", action="store_false", help="as the vendor's --cce-auto-sync=off")


def check_macro(name: str, text: str, also: str = "") -> None:
    """Raise ValueError if defining the macro would change nothing in these sources."""
    word = re.escape(name)
    if not re.search(rf"\b{word}\b", text):
        raise ValueError(f"{name} is {also}no macro in its sources")
    is_set = re.search(rf"#\s*define\s+{word}\b|\bconst(expr)?\b[^;()]*\b{word}\s*=", text)
    if is_set and not re.search(rf"(#\s*ifndef|defined)\W+{word}\b", text):
        raise ValueError(f"the sources set {name} themselves; make it a #define between #ifndef {name} and #endif")
