"""Tables as text, HTML, CSV and JSON. Whatever a user named or passed stays plain text in each."""

import csv
import html
import io
import json
import math
from collections.abc import Iterable, Sequence
from typing import Any

Cells = Sequence[str]


def printable(value: object) -> str:
    """One line with no control characters, which would act on a terminal and are not allowed in XML."""
    text = getattr(value, "__name__", None) or str(value)
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)


def as_columns(header: Cells, rows: Sequence[Cells]) -> str:
    """Right-aligned columns, except for the last, which holds sentences."""
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    lines = ("  ".join([*map(str.rjust, row[:-1], widths), row[-1]]) for row in (header, *rows))
    return "\n".join(map(str.rstrip, lines))


def as_html(caption: str, header: Cells, rows: Sequence[Cells], footer: Cells) -> str:
    def line(tag: str, cells: Cells) -> str:
        *numbers, sentence = map(html.escape, cells)
        first = "".join(f"<{tag}>{cell}</{tag}>" for cell in numbers)
        return f'<tr>{first}<{tag} style="text-align:left">{sentence}</{tag}></tr>'

    body = "".join(line("td", row) for row in rows)
    table = f"<table><thead>{line('th', header)}</thead><tbody>{body}</tbody></table>"
    return f"<p><b>{html.escape(caption)}</b></p>{table}" + "".join(f"<p>{html.escape(note)}</p>" for note in footer)


def as_csv(header: Cells, rows: Iterable[Iterable[Any]]) -> str:
    out = io.StringIO()
    csv.writer(out, lineterminator="\n").writerows(map(_csv_cell, row) for row in (header, *rows))
    return out.getvalue()


def _csv_cell(value: Any) -> Any:
    if value is None or isinstance(value, int | float):
        return value
    text = printable(value)
    # A spreadsheet would run such a cell as a formula.
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text


def as_json(value: Any) -> str:
    return json.dumps(_json_value(value), indent=2) + "\n"


def _json_value(value: Any) -> Any:
    if isinstance(value, dict):
        return {str(key): _json_value(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_json_value, value))
    held = value is None or isinstance(value, str | int) or (isinstance(value, float) and math.isfinite(value))
    return value if held else printable(value)
