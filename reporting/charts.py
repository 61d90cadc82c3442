"""Charts and sheets of pictures, as images that a page can hold inside itself."""

import base64
import io
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler
from matplotlib.ticker import EngFormatter
from PIL import Image

COLOURS = "#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#555555"  # Okabe and Ito's
MOST_POINTS = 400
STYLE: Any = {
    "axes.prop_cycle": cycler(linestyle=["-", "--", ":"]) * cycler(color=COLOURS),
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#e8e8e8",
    "font.size": 9,
    "legend.frameon": False,
    "text.parse_math": False,
}


class Picture(NamedTuple):
    caption: str
    source: str  # a data URL
    is_wide: bool = False


class Line(NamedTuple):
    label: str
    x: Any
    y: Any
    band: Any = None  # the lower and the upper edge


def _url(kind: str, content: io.BytesIO) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content.getvalue()).decode()}"


class Chart:
    """Draw on `axes` inside `with chart.drawing()`, then take `picture`."""

    picture: Picture

    def __init__(self, caption: str, x_label: str = "", y_label: str = "", height: float = 2.9) -> None:
        self._caption, self._labels, self._height = caption, (x_label, y_label), height

    @contextmanager
    def drawing(self) -> Iterator[Axes]:
        with matplotlib.rc_context(STYLE):
            figure, content = Figure((4.6, self._height), layout="constrained"), io.BytesIO()
            axes = figure.add_subplot(xlabel=self._labels[0], ylabel=self._labels[1])
            yield axes
            figure.savefig(content, format="svg", metadata={"Date": None, "Creator": None})
        self.picture = Picture(self._caption, _url("svg+xml", content))


def thinned(values: Any, most: int = MOST_POINTS) -> np.ndarray:
    """The means of runs of neighbours."""
    values = np.asarray(values, float)
    return values if len(values) <= most else np.array([part.mean() for part in np.array_split(values, most)])


def lines(caption: str, x_label: str, y_label: str, *series: Line) -> list[Picture]:
    """One picture, or none if there is nothing to draw."""
    series = tuple(line for line in series if len(line.x))
    if not series:
        return []
    chart = Chart(caption, x_label, y_label, 2.9 + 0.17 * len(series) * (len(series) > 1))
    with chart.drawing() as axes:
        drawn = []
        for line in series:
            x = thinned(line.x)
            drawn += axes.plot(x, thinned(line.y), linewidth=1.4, marker="o" if len(x) < 40 else "", markersize=3)
            if line.band is not None:
                lower, upper = map(thinned, line.band)
                axes.fill_between(x, lower, upper, color=drawn[-1].get_color(), alpha=0.18, linewidth=0)
        if x_label == "steps":
            axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        if any(line.label for line in series):
            axes.figure.legend(drawn, [line.label for line in series], loc="outside lower left")
    return [chart.picture]


def bars(caption: str, x_label: str, values: dict[str, float]) -> Picture:
    chart = Chart(caption, x_label)
    with chart.drawing() as axes:
        axes.bar_label(axes.barh(list(values), list(values.values())), fmt="%.1f", padding=3)
        axes.invert_yaxis()
        axes.margins(x=0.15)
        axes.grid(False)
    return chart.picture


def sheet(caption: str, rows: Sequence[Sequence[np.ndarray]], is_wide: bool = True) -> Picture:
    """Rows of RGB pictures of one size."""
    framed = np.pad(np.array(rows), ((0, 0), (0, 0), (1, 1), (1, 1), (0, 0)), constant_values=255)
    content = io.BytesIO()
    Image.fromarray(np.vstack([np.hstack(list(row)) for row in framed])).save(content, "PNG")
    return Picture(caption, _url("png", content), is_wide)
