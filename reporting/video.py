"""Pictures side by side, as an MP4 or a GIF."""

import io
from collections.abc import Iterable
from fractions import Fraction
from itertools import chain
from pathlib import Path

import av
import cv2
import numpy as np
from PIL import Image

from reverie.environments.own import rgb
from reverie.experiment.files import write_atomically

SUFFIXES = ".mp4", ".gif"
PANEL, CAPTION = 288, 28  # heights in pixels


def side_by_side(*panels: tuple[str, np.ndarray]) -> np.ndarray:
    """Each RGB picture, enlarged to one height, under its caption."""
    shown = []
    for caption, picture in panels:
        width = 2 * round(PANEL * picture.shape[1] / picture.shape[0] / 2)
        enlarged = cv2.resize(rgb(picture), (width, PANEL), interpolation=cv2.INTER_NEAREST_EXACT)
        shown.append(np.pad(enlarged, ((CAPTION, 2), (2, 2), (0, 0))))
        cv2.putText(shown[-1], caption, (8, CAPTION - 9), cv2.FONT_HERSHEY_SIMPLEX, 0.5, (255,) * 3, 1, cv2.LINE_AA)
    return np.hstack(shown)


def write(path: Path, frames: Iterable[np.ndarray], per_second: float) -> None:
    content, rest = io.BytesIO(), iter(frames)
    first = next(rest)
    if path.suffix.lower() == ".gif":
        images = (Image.fromarray(frame).quantize(method=Image.Quantize.FASTOCTREE) for frame in chain([first], rest))
        next(images).save(content, "GIF", save_all=True, append_images=images, duration=1000 / per_second, loop=0)
    else:
        with av.open(content, "w", "mp4") as container:
            rate = Fraction(per_second).limit_denominator(100)
            stream = container.add_stream(
                "libx264", rate, {"preset": "veryfast"}, height=len(first), width=first.shape[1]
            )

            for frame in chain([first], rest):
                container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, "rgb24")))
            container.mux(stream.encode())
    write_atomically(path, content.getvalue())
