"""The build options that `tilemu run` and `%%ascendc` share."""

from typing import Any


def _definition(text: str) -> tuple[str, str | None]:
    name, equals, value = text.partition("=")
    return name, value if equals else None


def add_build_options(parser: Any) -> None:
    add = parser.add_argument
    add("-D", dest="defines", type=_definition, action="append", default=[], metavar="NAME=VALUE", help="a macro")
    add("-I", dest="include", action="append", default=[], metavar="DIR", help="a folder to search for headers")
    add("--no-auto-sync", dest="auto_sync", action="store_false", help="as the vendor's --cce-auto-sync=off")
