"""The code blocks of README.md and docs/*.md."""

import re
import shlex
from dataclasses import dataclass
from pathlib import Path

CHECKOUT = Path(__file__).parents[1]
PAGES = [CHECKOUT / "README.md", *sorted(CHECKOUT.glob("docs/*.md"))]
FENCED = re.compile(r"^( *)```(\w*)\n(.*?)^\1```$", re.M | re.S)


@dataclass(frozen=True)
class Block:
    language: str
    text: str
    file: str | None  # from "Save this as `NAME`", in the paragraph above it
    is_run: bool  # false under `<!-- not run: REASON -->`

    @property
    def commands(self):
        """The words of each line of a shell block."""
        lines = self.text.replace("\\\n", " ").splitlines()
        return [words for line in lines if (words := shlex.split(line, comments=True))]


def blocks(text):
    found = []
    for match in FENCED.finditer(text):
        indent, language, content = match.groups()
        above = text[: match.start()].rstrip().rpartition("\n\n")[2]
        file = re.search(r"[Ss]ave\s+(?:this|it)\s+as\s+`(\S+)`", above)
        is_run = not re.search(r"<!-- not run: .+ -->$", above)
        content = re.sub(f"(?m)^{indent}", "", content)
        is_shell = language in ("bash", "shell") or (not language and content.startswith(("fpsp ", "python ")))
        found.append(Block("sh" if is_shell else language, content, file and file[1], is_run))
    return found
