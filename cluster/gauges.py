"""A run's figures as Ray metrics. Prometheus sees each as ray_reverie_<name>, labelled with its run."""

from ray.util.metrics import Gauge

# Each gauge's meaning, and its labels beside `run`.
GAUGES = {
    "steps": ("Agent steps so far",),
    "steps_per_second": ("Agent steps per second",),
    "updates_per_second": ("Gradient steps per second",),
    "samples_per_insert": ("Transitions drawn for each step after the warm-up",),
    "replay_size": ("Steps that a shard holds", "shard"),
    "staleness_updates": ("Updates since the weights that played the last chunk",),
    "score": ("The mean score of recent training games, and of the best validation", "kind"),
    "fitness": ("The mean fitness of the last generation",),
    "restarts": ("Roles that died or hung, and were restarted",),
}


class Gauges:
    def __init__(self, run_name: str) -> None:
        self._gauges = {
            name: Gauge(f"reverie_{name}", meaning, ("run", *labels)).set_default_tags({"run": run_name})
            for name, (meaning, *labels) in GAUGES.items()
        }

    def set(self, name: str, value: float | None, **labels: str) -> None:
        if value is not None:
            self._gauges[name].set(value, labels)
