"""The command line. Each command imports what it needs when it runs, so that the quick ones stay quick."""

import argparse
import json
import sys
from collections.abc import Callable, Sequence
from dataclasses import asdict
from typing import Any, NoReturn

import reverie
from reverie.experiment.errors import RunFailedError, UsageError, unknown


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


def _dream(**options: Any) -> None:
    print(f"Wrote {reverie.dream(**options)}")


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


def _parser() -> tuple[_Parser, list[str]]:
    """Numbers stay text here: the settings' own types read them, as they do in a file."""
    parser = _Parser(prog="reverie", description="Train agents on Ray. Try: reverie train dqn pong --until-score 18")
    commands = parser.add_subparsers(title="commands", required=True, metavar="COMMAND")

    def command(name: str, action: Callable[..., None], about: str) -> argparse.ArgumentParser:
        sub = commands.add_parser(name, help=about, description=about, allow_abbrev=False)
        sub.set_defaults(action=action)
        return sub

    train = command("train", _train, "train an agent in a new run folder")
    train.add_argument("algorithm", metavar="ALGORITHM", help="dqn or world-model")
    train.add_argument(
        "game", metavar="GAME", help="dqn: a name (pong) or an id (ALE/Pong-v5). world-model: car-racing"
    )
    train.add_argument("--preset", metavar="NAME", help="see 'reverie presets'")
    train.add_argument("--config", metavar="FILE", help="YAML settings, applied after the preset and before --set")
    train.add_argument("--run", metavar="DIR", help="the run folder (default: runs/<game>-<time>)")
    train.add_argument("--seed", metavar="N", help="default: 0")
    train.add_argument("--from", dest="start_from", metavar="RUN", help="world-model: start from this run's work")
    train.add_argument(
        "--reuse", metavar="PART", help="with --from: rollouts, vision (those and V) or memory (default)"
    )
    _add_training_options(train)

    resume = command("resume", _resume, "go on with a run")
    _add_training_options(resume)
    status = command("status", _status, "show how far a run is")
    evaluate = command("eval", _eval, "score a run's agent on fresh games")
    evaluate.add_argument("--episodes", metavar="N", default=30, help="default: 30")
    evaluate.add_argument("--seed", metavar="N", default=0, help="the first game's seed (default: 0)")
    evaluate.add_argument("--epsilon", metavar="E", help="the chance of a random action (default: the run's)")
    evaluate.add_argument("--sticky", metavar="P", help="the chance of a sticky action (default: the run's)")
    dream = command("dream", _dream, "film a world model's controller in its dream, beside the real game")
    dream.add_argument("--out", metavar="FILE", help="an .mp4 or a .gif (default: dream.mp4 in the run folder)")
    dream.add_argument("--temperature", metavar="T", help="higher is wilder (default: the run's)")
    dream.add_argument("--seed", metavar="N", default=0, help="of the track and the dream (default: 0)")
    for sub in (evaluate, dream):
        sub.add_argument("--checkpoint", metavar="WHICH", default="best", help="best (default) or latest")
    for sub in (resume, status, evaluate, dream):
        sub.add_argument("run", metavar="RUN", help="the run folder")
    for sub in (status, evaluate):
        sub.add_argument("--json", dest="as_json", action="store_true", help="print one JSON object")

    command("presets", _presets, "list the presets, or print one").add_argument("name", metavar="NAME", nargs="?")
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
        hint = "; 'reverie resume' goes on from here" if words[0] in ("train", "resume") else ""
        print(f"reverie: interrupted{hint}", file=sys.stderr)
        return 130
    return 0
