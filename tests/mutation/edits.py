"""Mechanical edits of a kernel's syntax tree, each of which seeds one possible fault."""

import ast
from collections import defaultdict
from typing import NamedTuple

# What each positional argument is, by the call's name and number of arguments: a Tensor, count, mask, stride,
# index, buffer size, number of buffers, address, filler, loop end, or a scalar (k).
_VECTOR_ROLES = {
    "add sub mul div max": ("TTTc", "TTTmc-"),
    "adds muls maxs mins": ("TTkc", "TTkmc-"),
    "exp sqrt ln": ("TTc", "TTmc-"),
    "compare_scalar": ("TTk-c",),
    "select": ("TTT--c",),
    "gather": ("TTT-c",),
    "log_softmax simple_softmax": ("TTTT--",),
    "softmax_flash_v2": ("TTTTTTT---",),
    "cast": ("TT-c",),
    "duplicate": ("Tkc",),
    "copy": ("TTmc-",),
    "brcb": ("TTc-",),
    "reduce_sum reduce_max": ("TTTc",),
    "whole_reduce_sum whole_reduce_max": ("TTmcsss", "TTmcsss-"),
    "compute": ("-TT-TT",),
}
_OTHER_ROLES = {
    "data_copy": ("TTc",),
    "data_copy_pad": ("TT-", "TT--"),
    "DataCopyParams DataCopyExtParams": ("ccs", "ccss"),
    "UnaryRepeatParams CopyRepeatParams BinaryRepeatParams": ("ssss", "ssssss"),
    "get_value set_value": ("i", "i-"),
    "init_buffer": ("-b", "-nb"),
    "init_buf_pool": ("-b", "-b-"),
    "set_vector_mask": ("c--",),
    "DataCopyPadExtParams": ("---cf",),
    "range": ("l", "-l", "-l-"),
    "data_cache_clean_and_invalid": ("-T",),
    "alloc": ("--b",),
    "LocalTensor": ("--ab",),
}
_ROLES = {
    (name, len(roles)): roles
    for names, forms in (_VECTOR_ROLES | _OTHER_ROLES).items()
    for name in names.split()
    for roles in forms
}
_CHANGES = {
    "T": {"shift an offset": ["{}[1:]", "{}[8:]", "{}[16:]", "{}[64:]", "{}[-8:]"]},
    "i": {"shift an offset": ["{} + 1", "{} + 8", "{} + 16", "{} - 1", "{} // 2"]},
    "a": {"shift an offset": ["{} + 4", "{} + 32", "{} - 32", "{} - 128", "{} // 2"]},
    "c": {
        "lengthen a copy or count": ["{} + 1", "{} + 4", "{} + 32", "{} * 2"],
        "shorten a copy or count": ["{} - 1", "{} - 8", "{} // 2"],
    },
    "m": {"change a mask": ["{} + 1", "{} - 1", "{} // 2", "[0x5555555555555555, 0]", "[0xFF00, 0]"]},
    "s": {"change a stride": ["{} + 1", "{} + 4", "{} - 1", "{} * 2", "{} * 0"]},
    "b": {"shrink a buffer": ["{} - 1", "{} - 8", "{} - 32", "{} // 2"], "grow a buffer": ["{} + 32", "{} + 200_000"]},
    "f": {"change a filler": ["0.0", "1.0", "-1e4"]},
    "k": {"change a scalar": ["{} * 0", "{} * -1", "{} * 1000"]},
    "l": {"end a loop early": ["{} - 1", "{} // 2"]},
    "n": {"change a buffer count": ["{} - 1", "{} + 1"]},
}
_CORE_CHANGES = {"get_block_idx": ["{} // 2", "{} % 2", "{} * 0"], "get_block_num": ["({} + 1) // 2"]}
_SWAPS = {"VECIN": "VECOUT", "VECOUT": "VECIN", "PIPE_ALL": "PIPE_V", "PIPE_V": "PIPE_MTE2", "PIPE_MTE3": "PIPE_MTE2"}
_VECTOR_CALLS = {name for names in _VECTOR_ROLES for name in names.split()}
_DROPS = {
    "drop a flag": {"set_flag", "wait_flag"},
    "drop a barrier or sync_all": {"pipe_barrier", "sync_all", "data_cache_clean_and_invalid"},
    "drop a queue call": {"init_buffer", "enque", "free_tensor", "reset"},
    "drop an instruction": {*_VECTOR_CALLS, "data_copy", "data_copy_pad", "set_value"},
    "drop a mode": {"set_atomic_add", "set_atomic_max", "set_atomic_none", "set_mask_count", "set_mask_norm"}
    | {"set_vector_mask", "reset_mask"},
}
_MOVES = {
    "free early": ({"free_tensor"}, -1),
    "signal early": ({"set_flag", "enque"}, -1),
    "wait late": ({"wait_flag", "sync_all"}, 1),
    "flush early": ({"data_cache_clean_and_invalid"}, -1),
}


class Edit(NamedTuple):
    mutation: str
    line: int
    text: str
    replacements: dict  # from a node of the tree to the node, or the statements, in its place


def apply(node, replacements):
    """A copy of the tree with the replacements made. Untouched parts are shared."""
    if isinstance(node, list):
        items = [apply(item, replacements) for item in node]
        return [part for item in items for part in (item if isinstance(item, list) else [item])]
    if not isinstance(node, ast.AST):
        return node
    if node in replacements:
        return replacements[node]
    fields = {name: apply(value, replacements) for name, value in ast.iter_fields(node)}
    same = all(value == getattr(node, name) for name, value in fields.items())
    return node if same else ast.copy_location(type(node)(**fields), node)


def parsed(source, like):
    tree = ast.parse(source)
    for node in ast.walk(tree):
        ast.copy_location(node, like)
    return tree.body


def _name(call):
    return getattr(call.func, "attr", None) or getattr(call.func, "id", None)


def _calls(tree, names=None):
    found = [node for node in ast.walk(tree) if isinstance(node, ast.Call) and (not names or _name(node) in names)]
    return sorted(found, key=lambda call: (call.lineno, call.col_offset))


def _statements(tree, names):
    simple = [node for node in ast.walk(tree) if isinstance(node, ast.Expr | ast.Assign)]
    return [statement for statement in simple if _calls(statement, names)]


def _nothing(statement):
    return ast.copy_location(ast.Pass(), statement)


def synchronised_by_hand(tree):
    """The tree with the barriers and flags that a kernel needs when auto_sync is off."""

    def pair(event):
        return f"asc.set_flag(asc.HardEvent.{event}, 5); asc.wait_flag(asc.HardEvent.{event}, 5)"

    replacements = {}
    for statement in _statements(tree, _VECTOR_CALLS):
        replacements[statement] = [statement, *parsed("asc.pipe_barrier(asc.PipeID.PIPE_V)", statement)]
    for statement in _statements(tree, {"get_value", "set_value"}):
        inner = replacements.get(statement, [statement])
        replacements[statement] = [*parsed(pair("V_S"), statement), *inner, *parsed(pair("S_V"), statement)]
    return apply(tree, replacements)


def _rewritten(mutation, call, node, template):
    new = parsed(template.format(f"({ast.unparse(node)})"), node)[0].value
    return Edit(mutation, call.lineno, ast.unparse(apply(call, {node: new})), {node: new})


def _distinct(templates, argument):
    """For a literal, one template for each new value: 0 * 2 is no mutant."""
    if not isinstance(argument, ast.Constant):
        return templates
    if argument.value is None:
        return []
    by_value = {str(eval(template.format(argument.value))): template for template in templates}
    return [template for value, template in by_value.items() if value != str(argument.value)]


def _changed_arguments(function):
    has_tile = any(parameter.arg == "tile" for parameter in function.args.args)
    for call in _calls(function):
        for role, argument in zip(_ROLES.get((_name(call), len(call.args)), ""), call.args, strict=False):
            if role == "c" and isinstance(argument, ast.Call) and _name(argument) == "DataCopyParams":
                continue
            if role == "c" and has_tile and ast.unparse(argument) == "count":
                yield _rewritten("take the tail for a whole tile", call, argument, "tile")
            for mutation, templates in _CHANGES.get(role, {}).items():
                yield from (_rewritten(mutation, call, argument, new) for new in _distinct(templates, argument))
        for template in _CORE_CHANGES.get(_name(call), ()):
            yield _rewritten("overlap two cores", call, call, template)


def _swapped_pipes(function):
    for call in _calls(function, {"TQue", "pipe_barrier"}):
        member = call.args[0]
        template = f"{ast.unparse(member.value)}.{_SWAPS[member.attr]}"
        yield _rewritten("name the wrong pipe", call, member, template)


def _drop(mutation, statements, expressions=()):
    replacements = {statement: _nothing(statement) for statement in statements} | dict(expressions)
    text = "drop " + "; ".join(dict.fromkeys(map(ast.unparse, replacements)))
    return Edit(mutation, min(node.lineno for node in replacements), text, replacements)


def _dropped_statements(function):
    for mutation, names in _DROPS.items():
        yield from (_drop(mutation, [statement]) for statement in _statements(function, names))


def _dropped_pairs(function):
    """With both halves gone nothing hangs, so only the lost order can give the mutant away."""
    flags = _statements(function, {"set_flag", "wait_flag"})
    by_event, by_line = defaultdict(list), defaultdict(list)
    for statement in flags:
        event = ast.unparse(statement.value.args[0])
        by_event[event].append(statement)
        by_line[event, statement.lineno].append(statement)
    groups = [*by_event.values(), *(pair for pair in by_line.values() if len(pair) == 2)]
    yield from (_drop("drop both ends of a flag", group) for group in dict.fromkeys(map(tuple, groups)))
    for enque in _statements(function, {"enque"}):
        queue, tensor = ast.unparse(enque.value.func.value), enque.value.args[0]
        later = [call for call in _calls(function, {"deque"}) if call.lineno > enque.lineno]
        deque = next(call for call in later if ast.unparse(call.func.value) == queue)
        yield _drop("drop a queue call", [], {deque: tensor})
        yield _drop("drop enque and deque", [enque], {deque: tensor})


def _moved_statements(function):
    for block in (node.body for node in ast.walk(function) if isinstance(node, ast.FunctionDef | ast.For | ast.If)):
        for index, statement in enumerate(block):
            # A loop that does nothing but the call moves as a whole.
            inner = statement.body if isinstance(statement, ast.For) else [statement]
            if len(inner) > 1 or not isinstance(inner[0], ast.Expr):
                continue
            for mutation, (names, direction) in _MOVES.items():
                passed = block[index + 1 :] if direction > 0 else block[:index][::-1]
                for distance, other in enumerate(passed[:3] if _calls(statement, names) else [], 1):
                    replacements = {statement: [], other: [other, statement][::direction]}
                    text = f"move {ast.unparse(inner[0])} by {distance * direction}"
                    yield Edit(mutation, statement.lineno, text, replacements)


def edits(functions):
    for function in functions:
        for source in (_changed_arguments, _swapped_pipes, _dropped_statements, _dropped_pairs, _moved_statements):
            yield from source(function)
