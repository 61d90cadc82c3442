"""A DQN run's part of a report: the figures and the table of Mnih et al. 2013."""

from collections import Counter
from itertools import islice
from typing import TYPE_CHECKING

import numpy as np

from reverie.environments.games import find_game
from reverie.reporting import charts, published, reference_curves
from reverie.reporting.page import Block, Table
from reverie.reporting.record import Record

if TYPE_CHECKING:
    from reverie.models.agent import DQNAgent

GAME_STEPS = 1_000
TIME_KINDS = {
    "warm_up": "warm-up",
    "both_work": "actors and learner at work",
    "actors_wait": "actors wait for the learner",
    "learner_waits": "learner waits for the actors",
}


def curves(record: Record) -> list[Block]:
    shown: list[Block] = []
    for x in ("steps", "minutes"):
        scores = (
            record.line("recent training games", "train", x, "recent_score"),
            record.line("validation", "validation", x, "mean"),
            *reference_curves.lines(record, x),
        )
        shown += charts.lines(f"Score by {x} (the paper's Figure 2)", x, "score", *scores)
    for x in ("steps", "minutes"):
        shown += charts.lines(f"Mean max Q on fixed states, by {x}", x, "Q", record.line("", "train", x, "mean_max_q"))
    return [*shown, *_time(record)]


def _time(record: Record) -> list[Block]:
    seconds: Counter[str] = Counter()
    for line in record.events["train"]:
        seconds.update({name: line.get(f"seconds_{kind}", 0) for kind, name in TIME_KINDS.items()})
    if not seconds.total():
        return []
    minutes = {name: value / 60 for name, value in seconds.items()}
    minutes["starting and closing"] = max(0, record.status.seconds - seconds.total()) / 60
    return [charts.bars("Where the time went", "minutes", minutes)]


def values(agent: "DQNAgent") -> list[Block]:
    from reverie.reporting.agent_video import moments

    played = list(islice(moments(agent, seed=0), GAME_STEPS))
    value = np.array([moment.q_values.max() for moment in played])
    marks = {"peak": int(value.argmax()), "trough": int(value.argmin())}
    chart = charts.Chart("The predicted value along a game (Figure 3)", "step", "max Q")
    with chart.drawing() as axes:
        axes.plot(value, linewidth=1)
        for name, step in marks.items():
            axes.plot(step, value[step], "o", color=charts.COLOURS[1])
            axes.annotate(name, (step, value[step]), (5, 0), textcoords="offset points", va="center")
    frames = [frame for step in marks.values() if (frame := played[step].frame) is not None]
    caption = "The frames at the peak (step {peak}) and at the trough (step {trough})".format(**marks)
    return [chart.picture, *([charts.sheet(caption, [frames], is_wide=False)] if frames else [])]


def paper_table(record: Record) -> list[Block]:
    rom, best = find_game(record.settings.game).rom, record.best_validation()
    if rom not in published.ATARI_GAMES:
        return []

    def row(name: str, scores: dict[str, float], protocol: str) -> dict[str, str]:
        cells = {
            game.replace("_", " "): f"{scores[game]:,g}" if game in scores else "" for game in published.ATARI_GAMES
        }
        return {"agent": name} | cells | {"protocol": protocol}

    rows = [
        row(name, dict(zip(published.ATARI_GAMES, scores, strict=True)), protocol)
        for name, (scores, protocol) in published.ATARI.items()
    ]
    if best:
        protocol = f"mean of the best validation's {len(best['scores'])} games, {best['protocol']}"
        rows.insert(0, row(f"This run, at {best['steps']:,} steps", {rom: round(best["mean"], 1)}, protocol))
    return [Table("Beside Table 1 of Mnih et al. 2013. A best validation is a little high: quote reverie eval.", rows)]
