from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

NOTEBOOKS = sorted((Path(__file__).parents[1] / "notebooks").glob("*.ipynb"))


def kinds_of_output(notebook):
    cells = (cell for cell in notebook.cells if cell.cell_type == "code")
    return [{kind for output in cell.outputs for kind in output.get("data", [output.get("name")])} for cell in cells]


def test_the_notebooks_are_found():
    assert len(NOTEBOOKS) >= 4


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_a_notebook_runs_and_is_saved_with_its_outputs(path, tmp_path):
    saved, fresh = nbformat.read(path, 4), nbformat.read(path, 4)
    (tmp_path / "examples").symlink_to(path.parents[1] / "examples")
    (tmp_path / "notebooks").mkdir()
    NotebookClient(fresh, timeout=300, resources={"metadata": {"path": tmp_path / "notebooks"}}).execute()
    # A slow machine adds a progress bar on stderr.
    assert kinds_of_output(saved) == [kinds - {"stderr"} for kinds in kinds_of_output(fresh)]
