"""A World Models run's part of a report: its curves, and what V and M make of a held-out episode."""

from collections import Counter
from typing import TYPE_CHECKING

import numpy as np

from reverie.experiment import checkpoints, rollouts
from reverie.reporting import charts, published, reference_curves
from reverie.reporting.charts import Line
from reverie.reporting.page import Block, Table
from reverie.reporting.record import Record

if TYPE_CHECKING:
    from reverie.models.drivers import WorldAgent

SHOWN_FRAMES = 10
LOOK_AHEAD = 1, 2, 3, 5, 7, 10, 14, 20  # decisions
MOST_LATENTS = 32


def curves(record: Record) -> list[Block]:
    generations, line = record.events["generation"], record.line
    numbers = np.arange(1, len(generations) + 1)
    fitness = (Line(name, numbers, [one[name] for one in generations]) for name in ("best", "mean", "worst"))
    shown: list[Block] = [*charts.lines("The population's fitness, over all rounds", "generation", "fitness", *fitness)]
    scores = line("real", "validation", "minutes", "mean"), line("dream", "validation", "minutes", "dream_score")
    caption = "The dream score against the real one" if len(scores[1].x) else "Validation"
    shown += charts.lines(caption, "minutes", "score", *scores, *reference_curves.lines(record, "minutes"))
    for caption, event, unit, names in (
        ("V on held-out pictures", "vision", "squared error", {"error": "V", "mean_picture_error": "the mean picture"}),
        ("M on held-out episodes", "memory", "loss", {"loss": "M", "no_change_loss": "nothing changes"}),
    ):
        series = (line(label, event, "minutes", f"held_out_{name}") for name, label in names.items())
        shown += charts.lines(caption, "minutes", unit, *series)
    if best := record.best_validation():
        chart = charts.Chart(f"The spread of the best validation's {len(best['scores'])} scores", "score", "games")
        with chart.drawing() as axes:
            axes.hist(best["scores"], bins=30)
        shown.append(chart.picture)
    return [*shown, _time(record)]


def _time(record: Record) -> Block:
    """Each stretch between two events goes to the later one's kind."""
    names = {"generation": "evolve", "explorer": "evolve", "stage": "encode and checkpoints", "start": "starting"}
    seconds: Counter[str] = Counter()
    before = 0.0
    for now, kind in sorted((line["seconds"], kind) for kind, lines in record.events.items() for line in lines):
        seconds[names.get(kind, kind if kind not in ("end", "restart") else "starting")] += now - before
        before = now
    return charts.bars("Where the time went", "minutes", {name: value / 60 for name, value in seconds.items()})


def networks(record: Record, agent: "WorldAgent") -> list[Block]:
    import torch

    shard = checkpoints.load(record.run.rollouts_path(checkpoints.load(record.run.latest_path)["held_out"]))
    longest = shard["lengths"].argmax()
    rows = shard["lengths"][:longest].sum() + np.arange(shard["lengths"][longest])
    pictures, model = rollouts.pictures(shard, rows, agent.settings.picture.side), agent.model
    z = model.vision.encode(torch.from_numpy(pictures))[0]
    spread = np.linspace(0, len(rows) - 1, SHOWN_FRAMES).astype(int)
    caption = "Frames of a held-out episode, above what V makes of them"
    shown: list[Block] = [charts.sheet(caption, [list(pictures[spread]), list(model.vision.pictures(z[spread]))])]

    if model.memory and (ahead := [count for count in LOOK_AHEAD if len(rows) // 3 + count < len(rows)]):
        start, action = len(rows) // 3, torch.tensor(shard["action"][rows])
        state, guesses = (torch.zeros(1, agent.settings.memory.units),) * 2, [z[start]]
        for step in range(start + max(ahead)):
            seen = z[step, None] if step <= start else guesses[-1][None]
            state = model.memory.step(seen, action[step, None], (state[0], state[1]))
            guesses += [model.memory.predict(state[0], seen).mean()[0]] * (step >= start)
        caption = (
            f"What happened {', '.join(map(str, ahead))} decisions on, above M's prediction from the actions alone"
        )
        predicted = model.vision.pictures(torch.stack(guesses)[ahead])
        shown.append(charts.sheet(caption, [list(pictures[start + np.array(ahead)]), list(predicted)]))

    busiest = z.std(dim=0, correction=0).argsort(descending=True)[:MOST_LATENTS]
    moves = torch.eye(z.shape[1])[busiest] * torch.linspace(-2, 2, 5)[:, None, None]  # [5, latents shown, latents]
    moved = [list(model.vision.pictures(z[len(rows) // 2] + row)) for row in moves]
    for first in range(0, len(busiest), 12):
        names = ", ".join(map(str, busiest[first : first + 12].tolist()))
        caption = f"Dimensions {names} of z, a column each, moved from -2 at the top to +2"
        shown.append(charts.sheet(caption, [row[first : first + 12] for row in moved]))
    return shown


def paper_table(record: Record) -> list[Block]:
    if record.settings.game != "car-racing":
        return []
    protocol = "CarRacing-v0, 100 tracks"
    rows = [{"agent": name, "score": score, "protocol": protocol} for name, score in published.CAR_RACING.items()]
    if best := record.best_validation():
        protocol = f"the best validation's {len(best['scores'])} tracks, {best['protocol']}"
        rows.insert(
            0,
            {"agent": "This run", "score": f"{best['mean']:.0f} ± {np.std(best['scores']):.0f}", "protocol": protocol},
        )
    return [Table("Beside Ha and Schmidhuber 2018. A best validation is a little high: quote reverie eval.", rows)]
