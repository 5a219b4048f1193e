"""Makes an editable install visible to editors and type checkers. All else is in pyproject.toml.

setuptools finds our renamed folders with an import hook, which static tools never run. They do read .pth files, so one
of those names a tree of links in which the folders have their real names. A new file in a linked folder shows at once;
one that is directly in api/ is imported through the hook, and reaches editors at the next install.
"""

import shutil
from pathlib import Path

from setuptools import setup
from setuptools.command.build_py import build_py


class BuildWithLinks(build_py):
    def run(self):
        super().run()
        if not self.editable_mode:
            return
        folders = {name: Path(folder).resolve() for name, folder in self.distribution.package_dir.items()}
        targets = [*folders.pop("tilemu").iterdir(), *folders.values()]
        tree = Path("build/editable").resolve()
        shutil.rmtree(tree, ignore_errors=True)
        (tree / "tilemu").mkdir(parents=True)
        try:
            for target in targets:
                if target.name != "__pycache__":
                    (tree / "tilemu" / target.name).symlink_to(target, target.is_dir())
        except OSError as error:  # Windows allows links only in developer mode
            shutil.rmtree(tree)
            self.warn(f"editors will not see tilemu: {error}")
            return
        Path(self.get_finalized_command("install").install_lib, "tilemu-links.pth").write_text(f"{tree}\n")


setup(cmdclass={"build_py": BuildWithLinks})
