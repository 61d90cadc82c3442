"""The papers' own scores."""

from typing import NamedTuple


class Row(NamedTuple):
    scores: tuple[float, ...]
    protocol: str


# Mnih et al. 2013, arXiv 1312.5602, Table 1.
ATARI_GAMES = "beam_rider", "breakout", "enduro", "pong", "qbert", "seaquest", "space_invaders"
ATARI = {
    "Random": Row((354, 1.2, 0, -20.4, 157, 110, 179), "mean"),
    "Sarsa": Row((996, 5.2, 129, -19, 614, 665, 271), "mean, with hand-made features"),
    "Contingency": Row((1743, 6, 159, -17, 960, 723, 268), "mean, with hand-made features"),
    "DQN 2013": Row((4092, 168, 470, 20, 1952, 1705, 581), "mean, epsilon 0.05, no sticky actions"),
    "Human": Row((7456, 31, 368, -3, 18900, 28010, 3690), "median, after about two hours of play"),
    "HNeat Best": Row((3616, 52, 106, 19, 1800, 920, 1720), "the best single game"),
    "HNeat Pixel": Row((1332, 4, 91, -16, 1325, 800, 1145), "the best single game"),
    "DQN 2013 Best": Row((5184, 225, 661, 21, 4500, 1740, 1075), "the best single game, epsilon 0.05"),
}
# Ha and Schmidhuber 2018, arXiv 1803.10122, Table 1: CarRacing-v0, the mean of 100 tracks.
CAR_RACING = {"V only": "632 ± 251", "V with a hidden layer": "788 ± 141", "V, M and C": "906 ± 21"}
