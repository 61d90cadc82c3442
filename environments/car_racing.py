"""`reverie/CarRacing-v3`: Gymnasium's track, physics and reward, under a renderer that draws the frame directly."""

from typing import Any

import numpy as np
from gymnasium.envs.box2d import car_racing

from reverie.environments import car_picture
from reverie.environments.car_picture import SIDE
from reverie.environments.raster import new_canvas
from reverie.environments.views import PANEL_ROW, SCORE_COLUMNS


class CarRacing(car_racing.CarRacing):
    """Takes Gymnasium's options. Its larger pictures, for `render_mode` human and rgb_array, are Gymnasium's own."""

    draws = True  # set it to False for steps whose frames nobody will look at; they then return None

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._canvas = new_canvas(SIDE)

    def _create_track(self) -> bool:
        if not super()._create_track():
            return False
        self._quads = np.array([quad for quad, _ in self.road_poly])
        field = np.floor([self.bg_color, self.grass_color])
        self._colours = np.array([*(colour for _, colour in self.road_poly), *field])
        # Gymnasium repaints a tile in place when the car touches it, so each tile is given its row of the table.
        road: Any = self.road
        tiles = {id(tile.color): tile for tile in road}
        for i, (quad, colour) in enumerate(self.road_poly):
            if id(colour) in tiles:
                tiles[id(colour)].color = self._colours[i]
                self.road_poly[i] = quad, self._colours[i]
        return True

    def _render(self, mode: str) -> Any:
        if mode != "state_pixels" or self.car is None:
            return super()._render(mode)
        if not self.draws:
            return None
        hull, wheels, opening = self.car.hull, self.car.wheels, min(self.t, 1)
        position = hull.position
        motion = [
            car_racing.SCALE * (0.1 * (1 - opening) + car_racing.ZOOM * opening),
            position.x,
            position.y,
            hull.angle,
            hull.linearVelocity.length,
            hull.angularVelocity,
            wheels[0].joint.angle,
            *[wheel.omega for wheel in wheels],
            *[wheel.phase for wheel in wheels],
        ]
        frame = np.empty((SIDE, SIDE, 3), np.uint8)
        car_picture.draw(*self._canvas, np.array(motion), self._quads, self._colours, car_picture.dimming(), frame)
        frame[PANEL_ROW:, :SCORE_COLUMNS] = car_picture.score_picture(int(self.reward))
        return frame
