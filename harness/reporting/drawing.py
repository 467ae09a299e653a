"""What all the report's figures share."""

import io
import warnings

from matplotlib.axes import Axes
from matplotlib.figure import Figure

BLUE, ORANGE, GREY = "#0072B2", "#D55E00", "#8A8A8A"
PALETTE = (BLUE, ORANGE, "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#6B4C9A", "#8C564B")
STYLE = {
    "text.parse_math": False,  # an arm's name may hold a dollar sign
    "svg.fonttype": "none",
    "svg.hashsalt": "dsrlm",
    "pdf.fonttype": 42,
    "font.size": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "figure.constrained_layout.use": True,
}


def render(figure: Figure, form: str) -> bytes:
    file = io.BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # a browser draws the SVG's text with its own fonts
        figure.savefig(file, format=form, metadata={"Date" if form == "svg" else "CreationDate": None})
    return file.getvalue()


def new_axes(x_label: str, y_label: str, height: float = 4.0) -> tuple[Figure, Axes]:
    figure = Figure(figsize=(8.5, height))
    axes = figure.add_subplot(xlabel=x_label, ylabel=y_label)
    axes.grid(alpha=0.2)
    return figure, axes


def shortened(name: str, longest: int = 60) -> str:
    """A longer one would leave the plot no room."""
    return name if len(name) <= longest else f"{name[: longest // 2]}…{name[-longest // 2 :]}"
