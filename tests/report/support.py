from html.parser import HTMLParser

import numpy as np
import pandas as pd

HEAD = 'rules 1\nfeature age number\nfeature home category\nfeature spare number\ntarget risk class "bad", "good"\n'
LIST = (
    HEAD
    + """list main
  young: if age <= 19 and (home in {"rent"} or missing) then "bad" because "Little history"
      [rows 50, probabilities "bad" 0.99, "good" 0.01]
  never: if 200 < age <= 300 and home not in {"own", "boat"} then "bad" [rows 5, probabilities "bad" 0.8, "good" 0.2]
  default: else "good" [rows 145, probabilities "bad" 0.1, "good" 0.9]
curve "accuracy" 0 0.6, 1 0.8, 2 0.85
"""
)

AGES = np.arange(100.0)
X = pd.DataFrame({"age": AGES, "home": "rent"})
Y = pd.Series(np.where((AGES >= 5) & (AGES < 30), "bad", "good"), name="risk")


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
