"""Every benchmark, as Markdown tables: python benchmarks [SUITE ...]"""

import os
import platform
import sys
from importlib import import_module

SUITES = ("emulation", "varied", "operators", "explorer", "cpp_twins", "check")

if __name__ == "__main__":
    if unknown := set(sys.argv[1:]) - set(SUITES):
        sys.exit(f"no benchmark {min(unknown)!r}; choose from {', '.join(SUITES)}")
    print(f"{platform.machine()}, {os.cpu_count()} cores, Python {platform.python_version()}")
    for suite in sys.argv[1:] or SUITES:
        import_module(suite).main()
