"""Where a project keeps its sources, and what its build files say about compiling them."""

import json
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from tilemu.emulator.chips import Chip
from tilemu.frontends.ascendc import cache
from tilemu.frontends.ascendc.options import check_macro
from tilemu.frontends.ascendc.source import read_lines

_SOURCES = (".cpp", ".cc", ".cxx", ".asc")
_HEADERS = (".h", ".hpp", ".inc")
_NOT_BUILT = {"op_api", "tests", "test", "build", "build_out"}
_ARCHITECTURE = re.compile(r"(?:^|[/_])arch(\d\d)(?=[/_.])")
_SOC_FOLDER = re.compile(r"(?:ascend|kirin)\d\w*")
_NEIGHBOUR = re.compile(r'#\s*include\s*"(?:\.\./)+(\w+)/')
_NEWEST = 35  # its kernels are written in another way, so no other chip falls back on them
_CONFIG = Path("scripts", "kernel", "binary_config", "ascendc_config.json")
_COMMAND = re.compile(r"(\w+)\s*\(([^()]*)\)")
_OPTION_COMMANDS = ("add_ops_compile_options", "npu_op_kernel_options", "add_kernel_sources", "npu_op_kernel_sources")


class KernelBuild(NamedTuple):
    file: Path
    defines: dict[str, object]
    auto_sync: bool


def folded(name: str) -> str:
    """AddCustom, add_custom and add_custom_kernel are one name."""
    return name.replace("_", "").lower().removesuffix("kernel")


def soc_name(chip: Chip) -> str:
    """As definitions and build files name a family of chips."""
    return f"ascend{chip.family.lower()}"


class Layout:
    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self.folder = Path(os.path.abspath(os.path.expanduser(folder)))
        if not self.folder.is_dir():
            raise ValueError(f"there is no folder {os.fspath(folder)}")
        if self.folder.name in ("op_host", "op_kernel"):
            self.folder = self.folder.parent
        if missing := [part for part in ("op_host", "op_kernel") if not (self.folder / part).is_dir()]:
            inner = sorted(host.parent.name for host in self.folder.glob("*/op_host"))[:3]
            hint = f"; name a project in it, such as {', '.join(inner)}" * bool(inner)
            raise ValueError(f"{os.fspath(folder)} is no operator project: it has no {missing[0]}/{hint}")
        # In one of the vendor's operator libraries, projects share headers and settings.
        is_library = (
            root for root in self.folder.parents if (root / "common/inc").is_dir() or (root / _CONFIG).is_file()
        )
        self.library = next(is_library, None)

    def include(self, part: str) -> list[Path]:
        shared = [self.library / "common/inc", self.library] if self.library else []
        return [folder for folder in (self.folder / part, self.folder, *shared) if folder.is_dir()]

    def neighbours(self) -> list[Path]:
        """Folders from which "../name/file.h" leads into another project's op_kernel, as in the vendor's build."""
        files = [file for file in (self.folder / "op_kernel").rglob("*") if file.suffix.lower() in _SOURCES + _HEADERS]
        names = {name for file in files for name in _NEIGHBOUR.findall("".join(read_lines(str(file))))}
        roots = [self.folder.parent, *(self.library.iterdir() if self.library else ())]
        links = {
            name: path for name in sorted(names) for root in roots[::-1] if (path := root / name / "op_kernel").is_dir()
        }

        def fill(folder: Path) -> None:
            (folder / "own/inner").mkdir(parents=True)
            for name, path in links.items():
                (folder / name).symlink_to(path)

        return [cache.folder(cache.digest(repr(links)), (), fill) / own for own in ("own", "own/inner") if links]

    def sources(self, part: str, chip: Chip) -> tuple[list[Path], bool]:
        """Those for this chip, and whether there are more for others."""
        top = self.folder / part
        found = {file.relative_to(top): file for file in sorted(top.rglob("*")) if file.suffix.lower() in _SOURCES}
        paths = [
            path for path in found if not _NOT_BUILT & set(path.parts) and not path.name.startswith((".", "aclnn_"))
        ]
        architectures = {path: {int(tag) for tag in _ARCHITECTURE.findall(_tagged(path))} for path in paths}
        present = set().union(*architectures.values())
        wanted = {chip.arch // 100} & present or present - {_NEWEST}
        socs = {path: set(filter(_SOC_FOLDER.fullmatch, path.parts[:-1])) for path in paths}
        own = {soc_name(chip)} & set().union(*socs.values())
        chosen = [found[path] for path in paths if architectures[path] <= wanted and (not own or socs[path] <= own)]
        if not chosen:
            raise ValueError(f"{top} has no C++ source for {chip.name}")
        return chosen, len(chosen) < len(paths)

    def kernel(self, operator: str, stem: str | None, chip: Chip) -> KernelBuild:
        """`stem` is the file that the definition names, if it does."""
        words = [word for command in self._commands(operator, chip) for word in command]
        named = [words[at + 1] for at, word in enumerate(words[:-1]) if word in ("KERNEL_SRC", "KERNEL_FILE")]
        files = self.sources("op_kernel", chip)[0]
        defines = [word.removeprefix("-D").partition("=") for word in words if re.fullmatch(r"-D\w+(=[^$]*)?", word)]
        turned_off = re.search(r"--cce-auto-sync=(off|false)|AUTO_SYNC (false|off)", " ".join(words), re.IGNORECASE)
        return KernelBuild(
            _kernel_file(files, operator, [*named, *filter(None, [stem])]),
            {name: value or None for name, _, value in defines},
            not turned_off and self._library_auto_sync(operator, chip),
        )

    def settings_files(self) -> list[Path]:
        """They need not exist."""
        return [self.folder / part / "CMakeLists.txt" for part in ("", "op_host", "op_kernel")]

    def check_macro(self, name: str, include: Sequence[str]) -> None:
        folders = [self.folder / "op_host", self.folder / "op_kernel", *map(Path, include)]
        files = [file for folder in folders for file in folder.rglob("*") if file.suffix.lower() in _SOURCES + _HEADERS]
        text = "\n".join(line for file in files for line in read_lines(str(file)))
        check_macro(name, text, "no attribute of the project, and ")

    def _commands(self, operator: str, chip: Chip) -> Iterator[list[str]]:
        """The words of each CMake command that is about this operator's kernel on this chip."""
        for file in self.settings_files():
            text = re.sub("#.*", "", "".join(read_lines(str(file))))
            for name, arguments in _COMMAND.findall(text):
                words = arguments.replace('"', " ").split()
                socs = [word.lower() for word in words if _SOC_FOLDER.fullmatch(word.lower())]
                is_named = {"ALL", operator} & set(words) or name.lower() == "add_kernel_sources"
                if name.lower() in _OPTION_COMMANDS and is_named and (not socs or soc_name(chip) in socs):
                    yield words

    def _library_auto_sync(self, operator: str, chip: Chip) -> bool:
        config = self.library and self.library / _CONFIG
        for entry in json.loads(config.read_bytes()) if config and config.is_file() else ():
            if entry.get("name") == operator and soc_name(chip) in entry.get("compute_units", ()):
                setting = entry.get("auto_sync", True)
                return bool(setting.get(soc_name(chip), True) if isinstance(setting, dict) else setting)
        return True


def _kernel_file(files: list[Path], operator: str, named: list[str]) -> Path:
    texts = {file: "".join(read_lines(str(file))) for file in files}
    kernels = [file for file in files if "__global__" in texts[file]] or files
    functions = {file: re.findall(r"\bvoid\s+(\w+)\s*\(", texts[file]) for file in kernels}
    choices = (
        [file for name in named for file in files if Path(name).stem == file.stem],
        [file for file in kernels if folded(file.stem) == folded(operator)],
        [file for file in kernels if folded(operator) in map(folded, functions[file])],
        kernels * (len(kernels) == 1),
    )
    if chosen := next(filter(None, choices), None):
        return chosen[0]
    raise ValueError(f"none of {', '.join(file.name for file in kernels)} is named after {operator}, or has its kernel")


def _tagged(path: Path) -> str:
    """Sources for the newest architecture are also called regbase."""
    return path.as_posix().replace("regbase", f"arch{_NEWEST}")
