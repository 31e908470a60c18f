"""The questions that a sweep can ask. Each module has `answer(view)`, which is None where it was not asked.

To add one, write that function, and list it in `findings.QUESTIONS`.
"""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Answer:
    sentences: list[str]  # in plain words, with their sizes; the report opens with them if this answer leads
    labels: list[str]  # the runs that they name, whose maps are then shown
    weight: float  # how many values the sweep spends on this question; the heaviest answer leads
    section: str = ""  # the title of the section that backs it, which then comes first
    details: list[str] = field(default_factory=list)  # they follow the opening, or else head that section
    advice: list[str] = field(default_factory=list)  # how large a study would settle what this one leaves open
    aside: list[str] | None = None  # what to say in place of `sentences` where another answer leads
