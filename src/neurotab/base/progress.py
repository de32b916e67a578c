"""How slow work tells an interface where it stands."""

from collections.abc import Callable

# Called with the stage, such as "Training", and the share of it that is done. Any thread may call.
Progress = Callable[[str, float], None]


def silent(_stage: str, _share: float) -> None:
    """The `Progress` that shows nothing."""
