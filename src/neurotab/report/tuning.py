"""The search of `tune`, in words and a table for both views."""

from collections import Counter

from neurotab.base.words import count, short
from neurotab.network.recipe import Recipe
from neurotab.report.sections import Section
from neurotab.report.wording import SHORT_NAMES, amount
from neurotab.training.tuning.leaderboard import Entry, Leaderboard

_ENTRIES_SHOWN = 8
_CHOICES_SHOWN = 6
_CHOICES = {"start": "starting recipe", "muon_rate": "Muon's rate"}


def search_sections(board: Leaderboard) -> list[Section]:
    """The best designs, the choices that mattered, and what became of the default."""
    metric, default = SHORT_NAMES[board.metric], amount(board.default_loss)
    ranked = [entry for entry in board.entries if entry.loss is not None]
    rows = [
        _row(rank, entry)
        for rank, entry in enumerate(ranked, 1)
        if rank <= _ENTRIES_SHOWN or entry.is_start or entry.share
    ]
    remarks = []
    if rest := len(ranked) - len(rows):
        remarks.append(f"Not shown: {count(rest, 'worse design')}, which --json lists.")
    if board.importances:
        first = list(board.importances.items())[:_CHOICES_SHOWN]
        named = [f"{_CHOICES.get(name, name.replace('_', ' '))} {part:.0%}" for name, part in first]
        remarks.append(f"Choices that mattered most: {', '.join(named)}.")
    remarks.append(
        f"Nothing found improves on the default ({metric} {default}), so it is the model."
        if board.is_default
        else f"The model blends the designs that have a share. {metric} in validation is "
        f"{amount(board.model_loss)}, and the default's {default}. The search saw most of "
        "those rows, so judge the model by its scores."
    )
    too_late = "The time ran out before the first trial. Give more --minutes."
    return [
        Section(
            f"Tried {count(len(board.trials), 'design')} on {count(board.rows, 'row')}",
            [_outcomes(board) if board.trials else too_late],
            [["Recipe", metric, "Share", "Design"], *rows] if rows else [],
            remarks,
            ends_in_words=True,
        )
    ]


def _outcomes(board: Leaderboard) -> str:
    states: Counter[str] = Counter(entry.state for entry in board.trials)
    words = {
        "finished": "trained on every fold",
        "stopped": "stopped after one fold",
        "diverged": "diverged",
    }
    text = ", ".join(f"{states[state]:,} {said}" for state, said in words.items() if states[state])
    return text + (f". Resumed after {count(board.resumed, 'trial')}." if board.resumed else ".")


def _row(rank: int, entry: Entry) -> list[str]:
    share = f"{entry.share:.0%}" if entry.share else ""
    return [f"{rank}. {entry.recipe.name}", amount(entry.loss or 0.0), share, _design(entry.recipe)]


def _design(recipe: Recipe) -> str:
    layers, training, embedding = recipe.layers, recipe.training, recipe.embedding
    optimiser = recipe.optimiser
    rate = optimiser.muon_rate if optimiser.name == "muon" else optimiser.rate
    widths = short("-".join(str(layer.units) for layer in layers), 24)
    parts = [
        f"{widths} {layers[0].activation}" if layers else "no hidden layer",
        *(view for view in ("ramps", "waves") if embedding and getattr(embedding, view)),
        f"{optimiser.name} at {rate:.2g}",
        f"{training.epochs:g} epochs",
    ]
    parts += ["dropout"] * any(layer.dropout for layer in layers)
    parts += [f"batch {training.batch_size}"] * (training.batch_size != "auto")
    parts += [training.loss] * (training.loss not in ("auto", "cross_entropy"))
    return ", ".join(parts)
