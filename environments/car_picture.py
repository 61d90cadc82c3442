"""CarRacing's 96x96 frame, drawn at that size. Gymnasium draws a 1000x800 window and shrinks it.

Places are worked out in that window's pixels and rounded as pygame rounds them, so that the two frames agree.
"""

import functools
import math

import numpy as np
import pygame
from gymnasium.envs.box2d import car_dynamics as car
from gymnasium.envs.box2d.car_racing import GRASS_DIM, PLAYFIELD, STATE_W, WINDOW_H, WINDOW_W

from reverie.environments.raster import Canvas, Colour, compiled, fill, paint
from reverie.environments.views import PANEL_ROW, SCORE_COLUMNS

SIDE = STATE_W
_ACROSS, _DOWN = WINDOW_W / 40, WINDOW_H / 40  # the panel's units
_SQUARE = np.array([[0.0, 0], [1, 0], [1, 1], [0, 1]])
_HULL_PARTS = car.HULL_POLY1, car.HULL_POLY2, car.HULL_POLY3, car.HULL_POLY4
_HULL = np.concatenate(_HULL_PARTS) * car.SIZE
_HULL_ENDS = np.cumsum([0, *map(len, _HULL_PARTS)])
_AXLES = np.array(car.WHEELPOS) * car.SIZE
_TYRE_HALF_WIDTH, _TYRE_RADIUS = car.WHEEL_W * car.SIZE, car.WHEEL_R * car.SIZE
_STRIPE_RADIANS, _STRIPE_GREY = 1.2, float(car.WHEEL_WHITE[0])

# The places in `motion`, which holds all that changes from frame to frame.
ZOOM, X, Y, ANGLE, SPEED, GYRO, STEERING = range(7)
SPINS, PHASES = 7, 11  # one for each wheel

View = tuple[float, float, float, float]  # a rotation with its scale as cosine and sine, then a shift


@compiled
def _fill_rounded(canvas: Canvas, corners: np.ndarray, colour: Colour) -> None:
    """Takes window pixels with y upward, and overwrites them. pygame covers all of each pixel on the outline."""
    middle_x = middle_y = 0.0
    for i in range(len(corners)):
        middle_x, middle_y = middle_x + corners[i, 0] / len(corners), middle_y + corners[i, 1] / len(corners)
    for i in range(len(corners)):
        x, y = corners[i, 0], corners[i, 1]
        corners[i, 0] = (math.floor(x) + (x > middle_x)) * (SIDE / WINDOW_W)
        corners[i, 1] = (WINDOW_H - math.floor(y) - (y > middle_y)) * (SIDE / WINDOW_H)
    fill(canvas, corners, colour)


@compiled
def _place(view: View, x: float, y: float) -> tuple[float, float]:
    return view[0] * x - view[1] * y + view[2], view[1] * x + view[0] * y + view[3]


@compiled
def _is_visible(view: View, x: float, y: float, reach: float) -> bool:
    x, y = _place(view, x, y)
    return -reach < x < WINDOW_W + reach and WINDOW_H * (1 - PANEL_ROW / SIDE) - reach < y < WINDOW_H + reach


@compiled
def _polygon(canvas: Canvas, view: View, corners: np.ndarray, colour: Colour) -> None:
    placed = np.empty((len(corners), 2))
    for i in range(len(corners)):
        placed[i, 0], placed[i, 1] = _place(view, corners[i, 0], corners[i, 1])
    _fill_rounded(canvas, placed, colour)


@compiled
def _rectangle(canvas: Canvas, view: View, x: float, y: float, width: float, height: float, colour: Colour) -> None:
    placed = np.empty((4, 2))
    for i in range(4):
        placed[i, 0], placed[i, 1] = _place(view, x + width * _SQUARE[i, 0], y + height * _SQUARE[i, 1])
    _fill_rounded(canvas, placed, colour)


@compiled
def _draw_field(canvas: Canvas, motion: np.ndarray, quads: np.ndarray, colours: np.ndarray) -> None:
    zoom = motion[ZOOM]
    turn = zoom * math.cos(motion[ANGLE]), -zoom * math.sin(motion[ANGLE])
    car_x, car_y = _place((*turn, 0.0, 0.0), motion[X], motion[Y])
    view = (*turn, WINDOW_W / 2 - car_x, WINDOW_H / 4 - car_y)
    field, lighter = colours[-2], colours[-1] - colours[-2]
    _rectangle(canvas, view, -PLAYFIELD, -PLAYFIELD, 2 * PLAYFIELD, 2 * PLAYFIELD, (field[0], field[1], field[2], 1.0))
    for i in range(-20, 20, 2):
        for j in range(-20, 20, 2):
            if _is_visible(view, GRASS_DIM * (i + 0.5), GRASS_DIM * (j + 0.5), 0.75 * GRASS_DIM * zoom):
                colour = lighter[0], lighter[1], lighter[2], 0.0
                _rectangle(canvas, view, GRASS_DIM * i, GRASS_DIM * j, GRASS_DIM, GRASS_DIM, colour)
    paint(canvas)
    for i in range(len(quads)):
        x, y = (quads[i, 0, 0] + quads[i, 2, 0]) / 2, (quads[i, 0, 1] + quads[i, 2, 1]) / 2
        if _is_visible(view, x, y, 9 * zoom):  # no corner of a tile is further from the middle of its diagonal
            colour = np.floor(colours[i, 0]), np.floor(colours[i, 1]), np.floor(colours[i, 2]), 1.0
            _polygon(canvas, view, quads[i], colour)
    paint(canvas)


@compiled
def _draw_car(canvas: Canvas, motion: np.ndarray) -> None:
    """The camera turns with the hull."""
    zoom, half_width, radius = motion[ZOOM], _TYRE_HALF_WIDTH, _TYRE_RADIUS
    hull = zoom, 0.0, WINDOW_W / 2, WINDOW_H / 4
    for wheel in range(4):
        angle = motion[STEERING] if wheel < 2 else 0.0
        view = (zoom * math.cos(angle), zoom * math.sin(angle), *_place(hull, _AXLES[wheel, 0], _AXLES[wheel, 1]))
        _rectangle(canvas, view, -half_width, -radius, 2 * half_width, 2 * radius, (0.0, 0.0, 0.0, 1.0))
        # A stripe turns with the tyre. An end of it that is underneath shows at the tyre's edge.
        phases = motion[PHASES + wheel], motion[PHASES + wheel] + _STRIPE_RADIANS
        if math.sin(phases[0]) <= 0 or math.sin(phases[1]) <= 0:
            start, end = [radius * (np.sign(math.cos(p)) if math.sin(p) > 0 else math.cos(p)) for p in phases]
            grey = _STRIPE_GREY, _STRIPE_GREY, _STRIPE_GREY, 0.0
            _rectangle(canvas, view, -half_width, start, 2 * half_width, end - start, grey)
    paint(canvas)
    for part in range(len(_HULL_ENDS) - 1):
        _polygon(canvas, hull, _HULL[_HULL_ENDS[part] : _HULL_ENDS[part + 1]], (204.0, 0.0, 0.0, 1.0))
    paint(canvas)


@compiled
def _draw_gauges(canvas: Canvas, motion: np.ndarray) -> None:
    window = 1.0, 0.0, 0.0, -1e-6  # the panel is drawn after the window is flipped, so it rounds the other way
    for gauge in range(5):
        reading = motion[SPINS + gauge - 1] if gauge else motion[SPEED]
        if abs(reading) > 1e-4:
            place, height = (6 + gauge, reading / 100) if gauge else (5, reading / 50)
            colour = (0.0 if gauge < 3 else 51.0, 0.0, 255.0, 1.0) if gauge else (255.0, 255.0, 255.0, 1.0)
            _rectangle(canvas, window, place * _ACROSS, _DOWN, _ACROSS, height * _DOWN, colour)
    paint(canvas)
    for place, reading, gain, colour in (
        (20, motion[STEERING], -10.0, (0.0, 255.0, 0.0, 1.0)),
        (30, motion[GYRO], -0.8, (255.0, 0.0, 0.0, 1.0)),
    ):
        if abs(reading) > 1e-4:
            _rectangle(canvas, window, place * _ACROSS, 2 * _DOWN, gain * reading * _ACROSS, 2 * _DOWN, colour)
            paint(canvas)


@compiled
def draw(
    picture: np.ndarray,
    layer: np.ndarray,
    box: np.ndarray,
    motion: np.ndarray,
    quads: np.ndarray,
    colours: np.ndarray,
    dimming: float,
    frame: np.ndarray,
) -> None:
    """Fills `frame`, all but the score. `colours` has a row for each of the road's quads, the field and the grass."""
    canvas = Canvas(picture, layer, box)
    picture[:] = 0
    _draw_field(canvas, motion, quads, colours)
    _draw_car(canvas, motion)
    picture[:, PANEL_ROW:] = 0
    _draw_gauges(canvas, motion)
    planes, pixels, shift = picture.reshape(3, SIDE * SIDE), frame.reshape(-1), np.float32(0.99 - dimming)
    for i in range(SIDE * SIDE):
        for plane in range(3):
            pixels[3 * i + plane] = np.int32(min(max(planes[plane, i] + shift, np.float32(0)), np.float32(255)))


def _shrunk(surface: pygame.Surface) -> np.ndarray:
    size = round(surface.get_width() * SIDE / WINDOW_W), round(surface.get_height() * SIDE / WINDOW_H)
    return pygame.surfarray.array3d(pygame.transform.smoothscale(surface, size)).transpose(1, 0, 2).copy()


def _score_corner() -> pygame.Surface:
    return pygame.Surface((SCORE_COLUMNS * WINDOW_W // SIDE, (SIDE - PANEL_ROW) * WINDOW_H // SIDE))


@functools.cache
def dimming() -> float:
    """What pygame's shrinking rounds off a flat colour on this processor."""
    surface = _score_corner()
    surface.fill("white")
    return 255 - float(_shrunk(surface).mean())


@functools.lru_cache(2048)
def score_picture(score: int) -> np.ndarray:
    """The bottom left corner of the frame."""
    pygame.font.init()  # closing any of Gymnasium's windows shuts this down
    text = pygame.font.Font(pygame.font.get_default_font(), 42).render(f"{score:04}", True, "white", "black")
    surface = _score_corner()
    surface.blit(text, text.get_rect(center=(60, surface.get_height() // 2)))
    return _shrunk(surface)
