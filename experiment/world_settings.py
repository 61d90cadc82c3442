"""Every setting of a World Models run, with its type, range and meaning."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from reverie.experiment.run_folder import Status
from reverie.experiment.settings import Count, CountOrAuto, Fraction, Limits, Positive, Real, Section, Settings, Whole

CAR_ACTIONS = 3  # steering, gas and brake
Width = Annotated[Count, Field(le=4096)]
Amount = Annotated[Real, Field(ge=0)]
Temperature = Annotated[Real, Field(ge=0.01, le=100)]
Updates = Annotated[Whole, Field(ge=0)]


class WorldLimits(Limits):
    generations: Count | None = None
    """End after this many generations of the last round."""


class StartSettings(Section):
    run: str | None
    """Another run's folder, to copy from. The run then has one round, unless `rounds` is given."""
    reuse: Literal["rollouts", "vision", "memory"]
    """What to copy: its rollouts; those and V; or those, V and M."""


class Spaces(Section):
    """Of an environment that is not CarRacing. Its actions are `choices`, or a Box from `low` to `high`."""

    frame: list[Count]
    choices: Count | None = None
    first_choice: Whole = 0
    low: list[Real] = Field(default_factory=list)
    high: list[Real] = Field(default_factory=list)


class Track(Section):
    action_repeat: Count = Field(le=64)
    """The agent looks at one frame in this many, and holds its action in between."""
    max_steps: Count = Field(le=100_000)
    """An episode is cut off after this many steps. CarRacing-v3 has 1,000."""
    domain_randomize: bool
    """Gymnasium's option: new colours in every episode."""

    @property
    def decisions(self) -> int:
        """In an episode that runs to `max_steps`."""
        return -(-self.max_steps // self.action_repeat)

    def describe(self) -> str:
        colours = "random colours, " if self.domain_randomize else ""
        return f"{colours}{self.max_steps:,} steps at most"


class PictureSettings(Section):
    gauges: bool
    """Keep the panel below row 84, with the running score blacked out. Otherwise crop it off."""
    side: Count = Field(le=96)
    """V's input is resized to this many pixels a side."""


class CollectSettings(Section):
    rollouts: Count
    """Episodes to train on, per round. One more shard of them is held out."""
    shard_rollouts: Count = Field(le=64)
    """Episodes in a file. One worker drives them together."""
    noise: Amount
    """The size of the slowly wandering noise that is added to the controller's outputs."""
    stall_steps: Count | None
    """A rollout ends after this many steps without a reward."""
    share: Fraction
    """The most that all rounds' collecting takes of --minutes or --steps."""


class VisionSettings(Section):
    latents: Width
    """The size of z."""
    channels: list[Width] = Field(min_length=1, max_length=5)
    """Of the encoder's convolutions, which have kernel 4 and stride 2."""
    decoder_channels: list[Width] = Field(min_length=1, max_length=8)
    """Of the decoder's dense layer, then of each transposed convolution but the last, which has 3."""
    decoder_kernels: list[Width] = Field(min_length=1, max_length=8)
    """Of the transposed convolutions, which have stride 2."""
    centred: bool
    """Encode and decode the difference from the mean picture."""
    gauge_weight: Amount
    """The weight of the gauges' pixels in the squared error. The others have 1."""
    kl_floor: Amount
    """The loss has max(KL, this), so that z is not squeezed to nothing."""
    batch_size: Count = Field(le=8192)
    """Pictures per update."""
    learning_rate: Positive
    """Adam's step size."""
    updates: Updates
    """Per round."""
    rounds: Count | None
    """V is trained in this many rounds, and then stays as it is. null: in every round."""
    share: Fraction
    """The most that all rounds' training of V takes of --minutes."""

    @property
    def decoded_side(self) -> int:
        side = 1
        for kernel in self.decoder_kernels:
            side = 2 * (side - 1) + kernel
        return side


class MemorySettings(Section):
    units: Width
    """The size of the LSTM's h."""
    mixtures: Count = Field(le=64)
    """Gaussians for each dimension of z."""
    joint: bool
    """One draw picks the Gaussian for every dimension, so that a dream can change as a whole."""
    head_units: Whole = Field(ge=0, le=4096)
    """ReLU units in a hidden layer of the mixture's head, which sees h and z. 0: the head is linear in h."""
    residual: bool
    """Predict the change in z."""
    world: bool
    """Also predict the reward, the end of the episode and the next action."""
    sequence_steps: Count = Field(le=100_000)
    """Decisions in a training sequence."""
    batch_size: Count = Field(le=8192)
    """Sequences per update."""
    learning_rate: Positive
    """Adam's step size."""
    updates: Updates
    """Per round. 0 leaves M untrained."""
    share: Fraction
    """The most that all rounds' training of M takes of --minutes."""


class ControllerSettings(Section):
    memory: bool
    """C sees M's h beside z. Without it there is no M."""
    sample_z: bool
    """C sees a z that is drawn from V's distribution, in place of its mean."""
    hidden: Whole = Field(ge=0, le=256)
    """Tanh units in a hidden layer. 0 is the linear controller."""
    components: Width | None
    """CMA-ES searches over this many principal components of C's input, each of unit size. null: the raw input."""


class EvolutionSettings(Section):
    fitness: Literal["real", "dream"]
    """Where candidates are scored: in the game, or inside M."""
    workers: CountOrAuto
    """Ray workers that drive cars. auto: one for each core of the machine or cluster, while each gets two episodes."""
    population: Whole = Field(ge=6, le=4096)
    """Candidates in a generation."""
    sigma: Positive
    """CMA-ES's step size at the start of a round."""
    step: Literal["rank", "score"]
    """What moves CMA-ES's mean. rank: the order of the candidates. score: their gains, in mirrored pairs."""
    least_tracks: Count = Field(le=1024)
    """Tracks per generation at the start of a round."""
    most_tracks: Count = Field(le=1024)
    """What that may grow to, as the gaps between candidates narrow."""
    heats: bool
    """Only the better half on the first half of the tracks goes on to the rest."""
    stall_steps: Count | None
    """A candidate's car is stopped after this many steps without a reward, and scored as if it never got another."""
    averaging: Count
    """The agent is a running average of CMA-ES's mean over about this many generations."""
    early_generations: Count
    """With real fitness, the generations in each round but the last, which runs to the limits."""
    share: Fraction
    """The most that evolution in those early rounds, or all evolution in dreams, takes of --minutes or --steps."""


class DreamSettings(Section):
    temperature: Temperature
    """Divides the logits of M's mixture, and multiplies its sigmas by its root. A higher one makes wilder dreams."""
    decisions: Count = Field(le=10_000)
    """The length of a dream."""
    rollouts: Count = Field(le=1024)
    """Dreams, each from its own real state, that stand for one track."""
    end_penalty: Amount
    """What a candidate loses when its dream ends early: the rest of an episode, which a short dream does not show."""
    enough: Amount | None
    """The most that an episode can pay. A dream at a faster pace than this gains C only a tenth of the excess."""
    generations: Count
    """With dream fitness, the generations in every round. The run ends after its last round."""
    curiosity: Amount
    """Above 0, an explorer drives every other shard. It evolves on the reward plus this much of M's loss."""


class WorldLearnerSettings(Section):
    device: Literal["auto", "cpu", "cuda"]
    """Where V and M train, and dreams run. auto: a CUDA GPU where there is one."""
    threads: CountOrAuto
    """Threads for a gradient step on the CPU. auto: the machine's cores, up to 8."""
    anneal: bool
    """Each stage's learning rate falls toward zero over its second half."""


class WorldValidationSettings(Section):
    games: Whole = Field(ge=0, le=10_000)
    """Tracks per validation. With 0 there is none, and the latest checkpoint stands for the best."""
    period_generations: Count | None
    """Generations between validations. Each round also ends with one."""


class WorldSettings(Settings):
    algorithm: Literal["world-model"]
    limits: WorldLimits
    rounds: Count = Field(le=1000)
    """Times through collect, V, encode, M and evolve. The first collects with random controllers, the others with C."""
    start: StartSettings
    spaces: Spaces | None
    """Set from the environment, where that is not CarRacing."""
    environment: Track
    picture: PictureSettings
    collect: CollectSettings
    vision: VisionSettings
    memory: MemorySettings
    controller: ControllerSettings
    evolution: EvolutionSettings
    dream: DreamSettings
    learner: WorldLearnerSettings
    validation: WorldValidationSettings

    @property
    def protocol(self) -> str:
        return f"{self.game if self.spaces else 'reverie/CarRacing-v3'}, {self.environment.describe()}"

    @property
    def action_count(self) -> int:
        """The outputs of C."""
        return self.spaces.choices or len(self.spaces.low) if self.spaces else CAR_ACTIONS

    @property
    def in_dreams(self) -> bool:
        return self.evolution.fitness == "dream"

    def limit_met(self, status: Status) -> str:
        if self.limits.generations and (status.generations or 0) >= self.limits.generations:
            return f"reached {self.limits.generations:,} generations"
        if (status.rounds or 0) >= self.rounds:
            return "finished its last round"
        return super().limit_met(status)

    @property
    def encoded_side(self) -> int:
        side = self.picture.side
        for _ in self.vision.channels:
            side = max(0, (side - 4) // 2 + 1)
        return side

    @property
    def feature_count(self) -> int:
        return self.vision.latents + self.memory.units * self.controller.memory

    @property
    def layer_shapes(self) -> list[tuple[int, int]]:
        """[inputs + 1, outputs] for each of C's layers; the last row is the bias."""
        inputs, hidden = (
            min(self.controller.components or self.feature_count, self.feature_count),
            self.controller.hidden,
        )
        return [(inputs + 1, hidden), (hidden + 1, self.action_count)] if hidden else [(inputs + 1, self.action_count)]

    @property
    def parameter_count(self) -> int:
        return sum(rows * columns for rows, columns in self.layer_shapes)

    def shape_of(self, part: str) -> dict[str, Any]:
        """The settings that the rollouts, V or M were made with."""
        keys = {
            "rollouts": ["environment.action_repeat", "picture.gauges", "picture.side"],
            "vision": [
                f"vision.{k}" for k in ("latents", "channels", "decoder_channels", "decoder_kernels", "centred")
            ],
            "memory": ["controller.memory"]
            + [f"memory.{k}" for k in ("units", "mixtures", "joint", "head_units", "residual", "world")],
        }[part]
        return {key: getattr(getattr(self, key.partition(".")[0]), key.partition(".")[2]) for key in keys}

    @property
    def fixed(self) -> dict[str, Any]:
        search = {"controller": self.controller.model_dump(), "evolution.population": self.evolution.population}
        search["evolution.step"] = self.evolution.step
        parts = self.shape_of("rollouts") | self.shape_of("vision") | self.shape_of("memory")
        return {"game": self.game} | parts | search

    @model_validator(mode="after")
    def _parts_agree(self) -> Self:
        vision, evolution, side = self.vision, self.evolution, self.picture.side
        if not self.encoded_side:
            raise ValueError(f"vision.channels has too many layers for a picture.side of {side}")
        if len(vision.decoder_channels) != len(vision.decoder_kernels):
            raise ValueError("vision.decoder_channels and vision.decoder_kernels must have the same length")
        if vision.decoded_side != side:
            raise ValueError(f"vision.decoder_kernels make a side of {vision.decoded_side}, but picture.side is {side}")
        if evolution.least_tracks > evolution.most_tracks:
            raise ValueError("evolution.least_tracks is more than evolution.most_tracks")
        if self.in_dreams and not (self.controller.memory and self.memory.world):
            raise ValueError("evolution.fitness is dream, which needs controller.memory and memory.world to be true")
        if self.dream.curiosity and not self.in_dreams:
            raise ValueError("dream.curiosity needs dream fitness; with real fitness, set it to 0")
        if self.parameter_count > 10_000:
            raise ValueError(f"the controller has {self.parameter_count:,} parameters, and CMA-ES can take 10,000")
        if self.collect.share + vision.share + self.memory.share + evolution.share > 0.9:
            raise ValueError("the shares of collect, vision, memory and evolution must leave the last round 0.1")
        return self
