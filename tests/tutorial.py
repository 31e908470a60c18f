"""The files, commands and cells of docs/tutorial.md."""

import re
from pathlib import Path

TEXT = (Path(__file__).parents[1] / "docs/tutorial.md").read_text("utf-8")
FILES = dict(re.findall(r"Save this as `(\S+)`.*?```\w+\n(.*?)```", TEXT, re.S))
COMMANDS = [block.strip() for block in re.findall(r"```sh\n(.*?)```", TEXT, re.S)]
CELLS = [block for block in re.findall(r"```python\n(.*?)```", TEXT, re.S) if block not in FILES.values()]


def save_files(folder):
    for name, content in FILES.items():
        (folder / name).write_text(content, "utf-8")
    return list(FILES)
