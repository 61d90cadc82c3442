"""A DQN agent as an RLlib RLModule."""

from pathlib import Path
from typing import Any

from ray.rllib.core.columns import Columns
from ray.rllib.core.rl_module.torch import TorchRLModule

from reverie.experiment.dqn_settings import NetworkSettings
from reverie.models.agent import DQNAgent
from reverie.models.q_network import QNetwork
from reverie.reporting.onnx_export import GreedyQ


class QModule(TorchRLModule):
    """Exports name this class and its module, so both keep their names."""

    def setup(self) -> None:
        model_config: Any = self.model_config
        settings = NetworkSettings.model_validate(model_config["network"])
        self.greedy = GreedyQ(QNetwork(settings, model_config["actions"]), settings.pool).eval()

    def _forward(self, batch: dict[str, Any], **_: Any) -> dict[str, Any]:
        action, q = self.greedy(batch[Columns.OBS])
        return {Columns.ACTIONS: action, "qf_preds": q}


def save(agent: DQNAgent, path: Path) -> None:
    with agent.make_env() as env:
        config = {"network": agent.settings.network.model_dump(), "actions": agent.network.action_count}
        module = QModule(observation_space=env.observation_space, action_space=env.action_space, model_config=config)
    module.greedy.network.load_state_dict(agent.network.state_dict())
    module.save_to_path(path)
