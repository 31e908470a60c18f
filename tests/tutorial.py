"""The files, commands and cells of docs/tutorial.md."""

from tests.manual import CHECKOUT, blocks

TEXT = (CHECKOUT / "docs/tutorial.md").read_text("utf-8")
FILES = {block.file: block.text for block in blocks(TEXT) if block.file}
COMMANDS = [block.text.strip() for block in blocks(TEXT) if block.language == "sh"]
CELLS = [block.text for block in blocks(TEXT) if block.language == "python" and not block.file]


def save_files(folder):
    for name, content in FILES.items():
        (folder / name).write_text(content, "utf-8")
    return list(FILES)
