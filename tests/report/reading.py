"""A report as its reader gets it."""

import base64
from html.parser import HTMLParser
from xml.etree import ElementTree


class Page(HTMLParser):
    """Its text, each figure's text, and its downloads."""

    def __init__(self, path):
        super().__init__()
        self.tags, self.links, self.text, self.figures, self.downloads = set(), [], "", {}, {".csv": [], ".tex": []}
        self.svgs = []
        self.feed(path.read_text(encoding="utf-8"))
        self.whole, self.text = self.text, self.text.replace(" (the universal map)", "")

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        attributes = dict(attributes)
        link = attributes.get("src") or attributes.get("href") or "#"
        self.links.append(link)
        content = base64.b64decode(link.partition(",")[2]).decode()
        if tag == "img":
            self.svgs.append(content)
            self.figures[attributes["alt"]] = [text.strip() for text in ElementTree.fromstring(content).itertext()]
        elif (suffix := attributes.get("download", "")[-4:]) in self.downloads:
            self.downloads[suffix].append(content)

    def handle_data(self, data):
        self.text += data

    def exports(self):
        return [*self.svgs, *self.downloads[".csv"], *self.downloads[".tex"]]
