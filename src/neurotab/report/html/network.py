"""A picture of one network, in percent of its frame."""

from dataclasses import dataclass
from itertools import pairwise

from neurotab.network.pack import Pack

_MOST_DOTS, _MOST_LAYERS = 7, 6
_DOT_GAP = 14


@dataclass(frozen=True, kw_only=True)
class Stage:
    """A layer, or a run of layers that the picture has no room for."""

    name: str
    details: list[str]
    x: float
    dots: list[float]  # their heights
    is_cut: bool  # it has more units than dots, which a gap in the middle shows


@dataclass(frozen=True)
class Diagram:
    """The layers from left to right, and the SVG path that joins their dots."""

    stages: list[Stage]
    links: str


def diagram(pack: Pack) -> Diagram:
    """Lay out one of the pack's networks."""
    inputs, *others = pack.layers()
    # Ramps and waves are more views of the inputs, and feed the same layer.
    views = [f"+ {layer.units:,} {layer.name}" for layer in others if not layer.activation]
    layers = [("Inputs", inputs.units, [f"{inputs.units:,}", *views])]
    layers += [
        (layer.name.capitalize(), layer.units, [f"{layer.units:,}", layer.activation])
        for layer in others
        if layer.activation
    ]
    if len(layers) > _MOST_LAYERS:
        skipped = layers[_MOST_LAYERS - 3 : -2]
        layers[_MOST_LAYERS - 3 : -2] = [(f"{len(skipped)} more", skipped[0][1], ["layers"])]
    stages = [
        Stage(
            name=name,
            details=details,
            x=round(100 * (at + 0.5) / len(layers), 2),
            dots=_heights(units),
            is_cut=units > _MOST_DOTS,
        )
        for at, (name, units, details) in enumerate(layers)
    ]
    links = "".join(
        f"M{left.x:g} {start:g}L{right.x:g} {end:g}"
        for left, right in pairwise(stages)
        for start in left.dots
        for end in right.dots
    )
    return Diagram(stages, links)


def _heights(units: int) -> list[float]:
    shown = min(units, _MOST_DOTS)
    heights = [50 + _DOT_GAP * (at - (shown - 1) / 2) for at in range(shown)]
    return [height for height in heights if height != 50 or units == shown]
