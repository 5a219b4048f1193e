"""The one module that imports matplotlib, which is optional."""

import io

try:
    from matplotlib.figure import Figure
except ImportError as error:
    raise ImportError("pictures need matplotlib: pip install matplotlib") from error


class Picture(Figure):
    """A figure that Jupyter shows without pyplot, so that there is no window or global state to close."""

    def _repr_png_(self) -> bytes:
        self.savefig(out := io.BytesIO(), format="png")
        return out.getvalue()
