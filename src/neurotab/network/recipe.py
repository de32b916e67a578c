"""A recipe: everything that decides a network, as data. `docs/recipes.md` explains each key."""

from typing import Annotated, Literal, Self

from pydantic import Field, Strict, model_validator

from neurotab.base.spec import Spec
from neurotab.features.preparation import Preparation

Activation = Literal[
    "relu", "leaky_relu", "prelu", "elu", "silu", "tanh", "sigmoid", "linear", "step"
]
Initialiser = Literal[
    "glorot_uniform", "glorot_normal", "he_uniform", "he_normal", "lecun_normal", "zeros"
]
Loss = Literal["cross_entropy", "mse", "mae", "msle", "poisson", "binned"]
Metric = Loss | Literal["accuracy"]

_Count = Annotated[int, Strict(), Field(ge=1, le=1_000_000_000)]
_CountOrNone = Annotated[int, Strict(), Field(ge=0, le=1024)]
_Positive = Annotated[float, Field(gt=0)]
_NonNegative = Annotated[float, Field(ge=0)]
_Share = Annotated[float, Field(ge=0, lt=1)]


class Layer(Spec):
    """One hidden layer."""

    units: _Count
    activation: Activation = "relu"
    initialiser: Initialiser = "glorot_uniform"
    dropout: _Share = 0.0
    slope: _Share = 0.01  # of leaky ReLU, below zero


class Output(Spec):
    """The last layer. Its size and activation follow from the task."""

    initialiser: Initialiser = "glorot_uniform"
    skip: bool = False  # adds a linear path straight from the inputs


class Embedding(Spec):
    """Extra views of each number, and a learned gate on every input."""

    ramps: _CountOrNone = 0  # per number
    waves: _CountOrNone = 0  # per number
    frequency: _Positive = 0.3  # the deviation of the waves' starting frequencies
    steps: _CountOrNone = 0  # in all
    focus: Annotated[float, Field(ge=0, le=1)] = 0.0  # how far trees set the inputs' first gates
    step_gate: _NonNegative = 1.0  # where the most useful step's gate starts
    input_gate: _NonNegative = 1.0


class Optimiser(Spec):
    """How gradients become changes of the weights. The defaults are Keras's."""

    name: Literal["sgd", "momentum", "rmsprop", "adam", "adamax", "muon"] = "adam"
    learning_rate: _Positive | None = None  # 0.01 for sgd and momentum, otherwise 0.001
    momentum: _Share = 0.9  # also Adam's β₁
    averaging: _Share | None = None  # of squared gradients: 0.9 for rmsprop, otherwise 0.999
    epsilon: _Positive = 1e-7
    clip_value: _Positive | None = None
    clip_norm: _Positive | None = None
    weight_decay: _NonNegative = 0.0
    schedule: Literal["constant", "trapezoid"] = "constant"
    muon_rate: _Positive = 0.05
    gate_rate: _Positive | None = None  # the learning rate
    sparsity: _NonNegative = 0.0
    weight_averaging: _Share = 0.0  # the share of the steps so far that the saved weights average

    @property
    def rate(self) -> float:
        """The learning rate, with its default filled in."""
        return self.learning_rate or (0.01 if self.name in ("sgd", "momentum") else 0.001)

    @property
    def square_averaging(self) -> float:
        """`averaging`, with its default filled in."""
        if self.averaging is not None:
            return self.averaging
        return 0.9 if self.name == "rmsprop" else 0.999


class Training(Spec):
    """What is minimised, for how long, and which weights are kept."""

    loss: Loss | Literal["auto"] = "auto"
    metrics: tuple[Metric, ...] | None = None  # accuracy for classes, mae for numbers
    epochs: Annotated[float, Field(gt=0, le=1_000_000)] = 100
    batch_size: _Count | Literal["all", "auto"] = 32
    mixup: _Share = 0.0  # the most that a row is blended with another
    validation_share: _Share = 0.0
    patience: _Count | None = None
    checkpoints: _Count | None = None  # one per epoch
    keep: Literal["last", "best"] | None = None  # best with patience, otherwise last

    @property
    def keeps_best(self) -> bool:
        """Whether the weights kept are those with the lowest validation loss."""
        return self.keep == "best" or (self.keep is None and self.patience is not None)


class Recipe(Spec):
    """A network and how to train it.

    For example: `Recipe(layers=[Layer(units=6), Layer(units=6)], training=Training(epochs=50))`.
    """

    name: str = "custom"
    description: str = ""
    inputs: Preparation = Field(default_factory=Preparation)
    embedding: Embedding | None = None
    layers: Annotated[tuple[Layer, ...], Field(max_length=200)] = ()
    output: Output = Field(default_factory=Output)
    optimiser: Optimiser = Field(default_factory=Optimiser)
    training: Training = Field(default_factory=Training)

    @model_validator(mode="after")
    def _hidden_layers_start_apart(self) -> Self:
        if any(layer.initialiser == "zeros" for layer in self.layers):
            raise ValueError(
                "a hidden layer cannot start at zeros, because its units would stay identical. "
                'Use "glorot_uniform" or "he_normal".'
            )
        return self
