"""Runs under a Python that has pyasc: prints, for each script, why pyasc rejects it, or an empty line.

A launch is translated to C++, which needs no CANN, and ends the script.
"""

import os
import runpy
import sys
from types import SimpleNamespace

import asc
from asc.runtime import config
from asc.runtime.cache import pyasc_key
from asc.runtime.compiler import Compiler
from asc.runtime.jit import JITFunction


class Translated(BaseException):
    pass


def translate(kernel, module, options):
    compiler = Compiler.__new__(Compiler)  # __init__ looks for the vendor's compiler
    compiler.options = options
    compiler.run_passes(module)
    raise Translated(compiler.run_translation(module))


def verdict(path):
    try:
        runpy.run_path(path, run_name="__main__")
    except Translated as source:
        with open(f"{path}.cpp", "w") as file:
            file.write(str(source))
        return ""
    except Exception as error:
        return f"{type(error).__name__}: {' '.join(str(error).split())[-200:]}"
    return "the script launched no kernel"


if __name__ == "__main__":
    sys.modules["tilemu"] = SimpleNamespace(asc=asc)
    sys.modules["tilemu.asc.config"] = config
    JITFunction._run_compiler = translate
    pyasc_key()  # it hashes all of pyasc, once
    for path in sys.stdin.read().splitlines():
        if not os.fork():  # some mistakes crash pyasc
            print(verdict(path), flush=True)
            os._exit(0)
        if os.wait()[1]:
            print("pyasc crashed", flush=True)
