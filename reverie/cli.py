"""The command line. Each command imports what it needs when it runs, so that the quick ones stay quick."""

import argparse
import json
import sys
from collections.abc import Callable, Sequence
from dataclasses import asdict
from typing import Any, NoReturn

import reverie
from reverie.experiment.errors import RunFailedError, UsageError, unknown

_AddCommand = Callable[[str, Callable[..., None], str], argparse.ArgumentParser]


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message} (see '{self.prog} --help')")


def _assignments(texts: list[str]) -> dict[str, Any]:
    from reverie.experiment import presets

    return dict(map(presets.parse_assignment, texts))


def _train(set: list[str], **options: Any) -> None:
    reverie.train(set=_assignments(set), **options)


def _resume(set: list[str], **options: Any) -> None:
    reverie.resume(set=_assignments(set), **options)


def _status(run: str, as_json: bool) -> None:
    from reverie.reporting.text import describe

    status = reverie.Run.open(run).status()
    fields = {key: value for key, value in asdict(status).items() if value is not None or key.endswith("score")}
    print(json.dumps(fields) if as_json else describe(status))


def _eval(as_json: bool, **options: Any) -> None:
    result = reverie.evaluate(**options)
    if as_json:
        print(
            json.dumps({"scores": result.scores, "mean": result.mean, "std": result.std, "protocol": result.protocol})
        )
    else:
        print(f"Mean {result.mean:,.1f}, standard deviation {result.std:,.1f}, over {len(result.scores)} games")
        print(f"Protocol: {result.protocol}")
        print("Scores:", *(f"{score:.0f}" for score in result.scores))


def _sweep(set: list[str], vary: list[str], **options: Any) -> None:
    reverie.sweep(set=_assignments(set), vary=_assignments(vary), **options)


def _dream(play: bool, out: str | None, **options: Any) -> None:
    from reverie import dreaming

    if play and out:
        raise UsageError("--play opens a window and writes no file, so it takes no --out")
    if play:
        return dreaming.play_dream(**options)
    print(f"Wrote {reverie.dream(out=out, **options)}")


def _watch(**options: Any) -> None:
    print(f"Wrote {reverie.watch(**options)}")


def _report(runs: list[str], **options: Any) -> None:
    print(f"Wrote {reverie.report(*runs, **options)}")


def _export(**options: Any) -> None:
    print(f"Wrote {reverie.export(**options)}")


def _presets(name: str | None) -> None:
    from reverie.experiment import presets

    found = [(algorithm, known) for algorithm in presets.ALGORITHMS for known in presets.presets(algorithm)]
    if name is None:
        for algorithm, known in found:
            print(f"{algorithm + '/' + known:<24}{presets.presets(algorithm)[known]['about']}")
        return
    matches = [pair for pair in found if name in (pair[1], "/".join(pair))]
    if not matches:
        raise unknown("preset", name, ["/".join(pair) if "/" in name else pair[1] for pair in found])
    algorithm, known = matches[0]
    kind, preset = presets.kind_of(algorithm), presets.presets(algorithm)[known]
    print(f"# {algorithm}/{known}: {preset['about']}")
    for other in matches[1:]:
        print(f"# There is also {'/'.join(other)}.")
    for game, changes in preset.get("games", {}).items():
        print(f"# On {game}:", *(f"{key}={value}" for key, value in presets.flatten(kind, changes).items()))
    settings = presets.build(kind, presets.preset_layer(algorithm, known) | {"game": ""})
    print(presets.to_yaml(settings, without={"game"}), end="")


def _add_training_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="change a setting; repeatable")
    parser.add_argument("--address", metavar="ADDR", help="join this Ray cluster (auto or host:port)")
    limits = parser.add_argument_group("limits", "Totals for the run. The first one met ends it.")
    limits.add_argument("--steps", metavar="N", help="agent steps")
    limits.add_argument("--minutes", metavar="M", help="wall time, start-up and validation included")
    limits.add_argument("--until-score", metavar="S", help="validation mean, less its standard error")


def _add_training_commands(command: _AddCommand) -> None:
    train = command("train", _train, "train an agent in a new run folder")
    sweep = command("sweep", _sweep, "train games, seeds and settings, and compare them")
    game = "an Atari name (pong), car-racing, or a Gymnasium id (CartPole-v1, module:Id)"
    for sub in (train, sweep):
        sub.add_argument("algorithm", metavar="ALGORITHM", help="dqn or world-model")
        sub.add_argument("--preset", metavar="NAME", help="see 'reverie presets'")
        sub.add_argument("--config", metavar="FILE", help="YAML settings, applied after the preset and before --set")
        sub.add_argument("--run", metavar="DIR", help="the folder to write (default: a new one in runs/)")
    train.add_argument("game", metavar="GAME", help=game)
    train.add_argument("--seed", metavar="N", help="default: 0")
    train.add_argument("--deterministic", action="store_const", const=True, help="the same weights every time; slower")
    train.add_argument("--from", dest="start_from", metavar="RUN", help="world-model: start from this run's work")
    train.add_argument(
        "--reuse", metavar="PART", help="with --from: rollouts, vision (those and V) or memory (default)"
    )
    sweep.add_argument("games", metavar="GAME", nargs="+", help=game)
    sweep.add_argument("--seeds", metavar="N", nargs="+", default=[0], help="default: 0")
    sweep.add_argument(
        "--vary", action="append", default=[], metavar="KEY=[A,B]", help="a setting or preset; repeatable"
    )
    sweep.add_argument("--parallel", metavar="N", default=1, help="trials at once (default: 1)")
    resume = command("resume", _resume, "go on with a run or a sweep")
    resume.add_argument("run", metavar="RUN", help="the run folder")
    _add_trust(resume)
    for sub in (train, sweep, resume):
        _add_training_options(sub)


def _add_trust(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--trust", action="store_true", help="let the run import the code that its settings name")


def _add_reading_commands(command: _AddCommand) -> None:
    status = command("status", _status, "show how far a run is")
    evaluate = command("eval", _eval, "score a run's agent on fresh games")
    evaluate.add_argument("--episodes", metavar="N", default=30, help="default: 30")
    evaluate.add_argument("--epsilon", metavar="E", help="the chance of a random action (default: the run's)")
    evaluate.add_argument("--sticky", metavar="P", help="the chance of a sticky action (default: the run's)")
    report = command("report", _report, "write the figures of one or more runs as one HTML file")
    report.add_argument("runs", metavar="RUN", nargs="+", help="run folders")
    report.add_argument("--out", metavar="FILE", help="default: report.html, in the folder of a single run")
    watch = command("watch", _watch, "film the agent, beside its Q-values or its reconstruction")
    watch.add_argument("--frames", metavar="N", default=3_000, help="the most decisions to film (default: 3,000)")
    dream = command("dream", _dream, "film a world model's controller in its dream, beside the real game")
    dream.add_argument("--temperature", metavar="T", help="higher is wilder (default: the run's)")
    dream.add_argument("--play", action="store_true", help="drive in the dream yourself, with the keyboard")
    export = command("export", _export, "write the agent for another runtime")
    export.add_argument("--format", required=True, metavar="FORMAT", help="onnx, or for DQN rllib")
    export.add_argument("--out", required=True, metavar="PATH", help="an .onnx file, or a new folder for rllib")
    for sub in (status, evaluate, watch, dream, export):
        sub.add_argument("run", metavar="RUN", help="the run folder")
    for sub in (watch, dream):
        sub.add_argument("--out", metavar="FILE", help="an .mp4 or a .gif (default: an .mp4 in the run folder)")
    for sub in (evaluate, watch, dream):
        sub.add_argument("--seed", metavar="N", default=0, help="the first game's seed (default: 0)")
    for sub in (evaluate, watch, dream, export):
        sub.add_argument("--checkpoint", metavar="WHICH", default="best", help="best (default) or latest")
    for sub in (evaluate, report, watch, dream, export):
        _add_trust(sub)
    for sub in (status, evaluate):
        sub.add_argument("--json", dest="as_json", action="store_true", help="print one JSON object")
    command("presets", _presets, "list the presets, or print one").add_argument("name", metavar="NAME", nargs="?")


def _parser() -> tuple[_Parser, list[str]]:
    """Numbers stay text here: the settings' own types read them, as they do in a file."""
    parser = _Parser(prog="reverie", description="Train agents on Ray. Try: reverie train dqn pong --until-score 18")
    commands = parser.add_subparsers(title="commands", required=True, metavar="COMMAND")

    def command(name: str, action: Callable[..., None], about: str) -> argparse.ArgumentParser:
        sub = commands.add_parser(name, help=about, description=about, allow_abbrev=False)
        sub.set_defaults(action=action)
        return sub

    _add_training_commands(command)
    _add_reading_commands(command)
    return parser, list(commands.choices)


def main(arguments: Sequence[str] | None = None) -> int:
    words = sys.argv[1:] if arguments is None else arguments
    try:
        parser, commands = _parser()
        if words and not words[0].startswith("-") and words[0] not in commands:
            raise unknown("command", words[0], commands)
        options = vars(parser.parse_args(words))
        options.pop("action")(**options)
    except (UsageError, RunFailedError, OSError) as error:
        print("reverie:", *str(error).splitlines(), file=sys.stderr)
        return 2 if isinstance(error, UsageError) else 1
    except KeyboardInterrupt:
        hint = "; 'reverie resume' goes on from here" if words[0] in ("train", "sweep", "resume") else ""
        print(f"reverie: interrupted{hint}", file=sys.stderr)
        return 130
    return 0
