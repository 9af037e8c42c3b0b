from html.parser import HTMLParser


class Page(HTMLParser):
    """What a reader sees: the text, and the table rows of each section."""

    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.rows, self._texts = [], [], {}, []
        self._section = self._cell = None
        self.feed(html)
        self.text = " ".join("".join(self._texts).split())

    def row(self, section, name):
        """The other cells of each row that starts with `name`."""
        return [row[1:] for row in self.rows[section] if row[0] == name]

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes += attributes
        if tag == "section":
            self._section = self.rows.setdefault(dict(attributes)["id"], [])
        elif tag == "tr":
            self._section.append([])
        elif tag in ("td", "th"):
            self._cell = []

    def handle_endtag(self, tag):
        if tag in ("td", "th"):
            self._section[-1].append(" ".join("".join(self._cell).split()))
            self._cell = None

    def handle_data(self, data):
        self._texts.append(data)
        if self._cell is not None:
            self._cell.append(data)
