"""Every setting of a DQN run, with its type, range and meaning."""

import math
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from reverie.experiment import own_code, redis_urls
from reverie.experiment.settings import Count, CountOrAuto, Fraction, Positive, Real, Section, Settings, Whole

SIDE = 84  # a frame's height and width in pixels
STACK = 4  # frames in a state
BLOCK = 8  # frames compressed together
MOST_VECTOR_SIZE, MOST_ACTIONS = 4096, 256
OwnName = Annotated[str, Field(pattern=own_code.NAME_PATTERN)]


class Protocol(Section):
    frame_skip: Count = Field(le=64)
    """Emulator frames per step."""
    sticky: Fraction
    """The chance that the emulator repeats its last action in place of the new one, on each frame."""
    noop_max: Whole = Field(ge=0, le=1000)
    """A game starts with up to this many frames of doing nothing."""
    max_frames: Count = Field(le=10**9)
    """A game is cut off after this many frames."""
    screen: Literal["max", "crop", "own"]
    """max: the maximum of two frames, at 84x84. crop: one frame at 110x84, rows 18 to 101. own: not an Atari game."""

    def describe(self) -> str:
        sticky = f"sticky actions {self.sticky:g}" if self.sticky else "no sticky actions"
        if self.screen == "own":
            return f"{sticky}, frame skip {self.frame_skip}, the environment's own limit or {self.max_frames:,} frames"
        starts = f"up to {self.noop_max} no-op starts" if self.noop_max else "no no-op starts"
        return f"{sticky}, {starts}, frame skip {self.frame_skip}, {self.max_frames:,} frames at most"


class Conv(Section):
    channels: Count = Field(le=1024)
    kernel: Count
    stride: Count


class NetworkSettings(Section):
    own: OwnName | None
    """`module:Name` of your own network, in place of the layers below."""
    vector_size: Count | None = Field(le=MOST_VECTOR_SIZE)
    """Set from the environment, where it shows vectors. A dense layer then takes the place of the convolutions."""
    pool: Count = Field(le=2)
    """Frames are first shrunk by this factor, and the replay stores them so."""
    input: Literal["scaled", "motion"]
    """scaled: pixels / 255. motion: the changes between frames, and the newest frame less the mean frame."""
    convs: list[Conv] = Field(min_length=1, max_length=16)
    """Each convolution's channels, kernel and stride."""
    dense: Count = Field(le=8192)
    """Units in the hidden dense layer."""
    layer_norm: bool
    """Normalise the dense layer."""
    dueling: bool
    """Q = V + A - mean A."""

    @property
    def side(self) -> int:
        return SIDE // self.pool

    @property
    def frame_shape(self) -> tuple[int, int]:
        """As the replay stores a frame. A vector is one row, of its float32 bytes."""
        return (1, 4 * self.vector_size) if self.vector_size else (self.side, self.side)

    @property
    def feature_side(self) -> int:
        side = self.side
        for conv in self.convs:
            side = max(0, (side - conv.kernel) // conv.stride + 1)
        return side

    @model_validator(mode="after")
    def _convs_fit(self) -> Self:
        if not self.feature_side:
            raise ValueError("network.convs shrink the picture to nothing")
        return self


class ActorSettings(Section):
    count: CountOrAuto
    """Ray actors that share the emulators. auto: from the cores that the machine or cluster has."""
    emulators: Count = Field(le=4096)
    """Games played at once, over all actors."""
    chunk_steps: Count = Field(le=1024)
    """Steps of each emulator between one fetch of weights and the next, rounded up to a multiple of 8."""


class ExplorationSettings(Section):
    schedule: Literal["linear", "ladder"]
    """linear: from 1 down to epsilon. ladder: emulator i of N keeps epsilon^(1 + 7i/(N-1))."""
    epsilon: Fraction
    """The chance of a random action at the end of the schedule, or the ladder's base."""
    decay_steps: Count
    """Steps that the linear schedule takes, after the warm-up."""


class ReplaySettings(Section):
    shards: CountOrAuto
    """Ray actors that share the replay. auto: one per 16 cores of the machine that starts the run."""
    redis_urls: Annotated[list[str] | None, BeforeValidator(redis_urls.parse)]
    """Redis servers to journal to. []: files in the run folder. null: those in REVERIE_REDIS_URLS, or else files."""
    capacity: Count
    """Frames held, over all shards. The oldest go first."""
    warmup: Whole = Field(ge=0)
    """Steps of random play before the first update."""
    samples_per_insert: Positive = Field(le=10_000)
    """Transitions that the learner draws for each step after the warm-up."""
    n_step: Count = Field(le=100)
    """Rewards in a return before it bootstraps."""
    discount: Fraction
    """Gamma."""
    clip_rewards: bool
    """Learn from the sign of each reward. Scores are always raw."""
    life_loss_ends_return: bool
    """A lost life zeroes the discount. The game goes on, and scores are always of whole games."""
    priority_exponent: Fraction
    """Alpha: transitions are drawn in proportion to (|error| + 0.01)^alpha. 0 is uniform."""
    importance_exponent: Fraction
    """Beta: each loss is weighted by its chance of being drawn, to the power -beta."""

    @property
    def shard_count(self) -> int:
        return 1 if self.shards == "auto" else self.shards

    @property
    def shard_blocks(self) -> int:
        return self.capacity // (self.shard_count * BLOCK)


class LearnerSettings(Section):
    device: Literal["auto", "cpu", "cuda"]
    """auto: a CUDA GPU where there is one."""
    precision: Literal["auto", "float32", "bfloat16"]
    """Of the layers below the head. auto: bfloat16 where the hardware makes it faster."""
    threads: CountOrAuto
    """Threads for a gradient step on the CPU. auto: the cores that the other roles leave."""
    batch_size: Count = Field(le=8192)
    """Transitions per update."""
    loss: Literal["squared", "huber"] | OwnName
    """Half the squared error, Huber's loss with a threshold of 1, or `module:name` of your own."""
    double: bool
    """The online network picks the next action, and the target network values it."""
    target_period_updates: Whole = Field(ge=0)
    """Updates between changes to the target network. 0: no target network."""
    target_rate: Positive = Field(le=1)
    """How far each change moves the target toward the online network. 1 is a copy."""
    policy: Literal["online", "target"]
    """The network that plays, in training and afterwards."""
    optimizer: Literal["adam", "rmsprop", "centred_rmsprop"]
    """Adam has beta1 = 0.9."""
    learning_rate: Positive
    """The optimiser's step size."""
    square_decay: Real = Field(ge=0, lt=1)
    """The decay of the running mean of squared gradients: RMSProp's decay, Adam's beta2."""
    optimizer_epsilon: Positive
    """Added inside the square root by RMSProp, and outside it by Adam."""
    max_gradient_norm: Positive | None
    """Larger gradients are scaled down to this norm."""

    @property
    def own_loss(self) -> str | None:
        return self.loss if ":" in self.loss else None


class ValidationSettings(Section):
    games: Whole = Field(ge=0, le=10_000)
    """Games per validation. With 0 there is none, and the latest checkpoint stands for the best."""
    period_steps: Count
    """Steps between validations; longer where they would play more than a tenth as much as training does."""
    epsilon: Fraction
    """The chance of a random action in validation, and by default in eval and reverie.load."""


class DQNSettings(Settings):
    algorithm: Literal["dqn"]
    environment: Protocol
    network: NetworkSettings
    actors: ActorSettings
    exploration: ExplorationSettings
    replay: ReplaySettings
    learner: LearnerSettings
    validation: ValidationSettings

    @property
    def chunk_rows(self) -> int:
        """Long enough that any chunk holds a whole transition by itself."""
        return math.ceil(max(self.actors.chunk_steps, self.replay.n_step + STACK) / BLOCK) * BLOCK

    @property
    def protocol(self) -> str:
        return self.environment.describe()

    @property
    def evaluation_protocol(self) -> str:
        return f"epsilon {self.validation.epsilon:g}, {self.protocol}"

    @property
    def own_code(self) -> list[str]:
        return super().own_code + [name for name in (self.network.own, self.learner.own_loss) if name]

    @property
    def fixed(self) -> dict[str, Any]:
        return {
            "game": self.game,
            "network": self.network.model_dump(exclude_none=True),
            "environment.screen": self.environment.screen,
            "actors.emulators": self.actors.emulators,
            "replay.shards": self.replay.shards,
            "replay.capacity": self.replay.capacity,
            "learner.optimizer": self.learner.optimizer,
            "learner.target_period_updates": bool(self.learner.target_period_updates),
        }

    @model_validator(mode="after")
    def _parts_agree(self) -> Self:
        emulators, replay, learner = self.actors.emulators, self.replay, self.learner
        for key, count in (("actors.count", self.actors.count), ("replay.shards", replay.shards)):
            if count != "auto" and count > emulators:
                raise ValueError(f"{key} is {count}, but each needs an emulator and actors.emulators is {emulators}")
        least = math.ceil(emulators / replay.shard_count) * replay.shard_count * self.chunk_rows
        if replay.capacity < least:
            raise ValueError(f"replay.capacity must be at least {least:,}, a chunk from every emulator")
        if replay.warmup > replay.capacity:
            raise ValueError(f"replay.warmup ({replay.warmup:,}) is more than replay.capacity ({replay.capacity:,})")
        if not learner.target_period_updates and (learner.double or learner.policy == "target"):
            key = "learner.double" if learner.double else "learner.policy=target"
            raise ValueError(f"{key} needs a target network, but learner.target_period_updates is 0")
        return self
