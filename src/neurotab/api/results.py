"""Results that show themselves, at Python's prompt and in a notebook."""

from dataclasses import dataclass

from neurotab.analysis.compare import Comparison
from neurotab.model.evaluate import Assessment
from neurotab.report.comparison import comparison_sections
from neurotab.report.terminal.page import Page
from neurotab.report.terminal.sections import show_sections


@dataclass(frozen=True, kw_only=True)
class Scores(Assessment):
    """How a model scores on some rows. It draws itself in a notebook."""

    def _repr_html_(self) -> str:
        from neurotab.report.html import evaluation_fragment

        return evaluation_fragment(self)


@dataclass(frozen=True, kw_only=True, repr=False)
class Compared(Comparison):
    """A comparison that prints as the command does, and draws itself in a notebook."""

    def __repr__(self) -> str:
        show_sections(page := Page(), comparison_sections(self))
        return str(page.text())

    def _repr_html_(self) -> str:
        from neurotab.report.html import comparison_page

        return comparison_page(self, is_fragment=True)
