"""Runs a sweep's trials on Ray Tune."""

import os
import tempfile
from collections.abc import Callable
from typing import Any
from unittest import mock

import ray
from ray import tune

# Tune's own records would repeat the run folders, and restoring from them would mean loading pickles.
ENVIRONMENT = {"TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1", "TUNE_DISABLE_SIGINT_HANDLER": "1", "RAY_AIR_NEW_OUTPUT": "0"}


class _Announcer(tune.Callback):
    def __init__(self, say: Callable[[str], None]) -> None:
        self._say = say

    def __getstate__(self) -> dict[str, Any]:
        return {}  # Tune pickles its callbacks into its records, and a console cannot be pickled

    def on_trial_start(self, iteration: int, trials: list, trial: Any, **_: Any) -> None:
        self._say(f"{trial.config['name']}: started")

    def on_trial_complete(self, iteration: int, trials: list, trial: Any, **_: Any) -> None:
        self._say(f"{trial.config['name']}: {trial.last_result['ending']}")


def run_trials(work: Callable[[str], str], names: list[str], parallel: int, say: Callable[[str], None]) -> None:
    """Calls `work` with each name, on this node, where the run folders are. It returns how the trial ended."""
    here = tune.PlacementGroupFactory([{f"node:{ray.util.get_node_ip_address()}": 0.001}])
    trainable = tune.with_resources(lambda config: {"ending": work(config["name"])}, here)
    with tempfile.TemporaryDirectory() as records, mock.patch.dict(os.environ, ENVIRONMENT):
        tune.Tuner(
            trainable,
            param_space={"name": tune.grid_search(names)},
            tune_config=tune.TuneConfig(
                max_concurrent_trials=parallel, trial_dirname_creator=lambda trial: trial.trial_id
            ),
            run_config=tune.RunConfig(
                "sweep",
                records,
                verbose=0,
                callbacks=[_Announcer(say)],
                failure_config=tune.FailureConfig(max_failures=2),
            ),
        ).fit()
