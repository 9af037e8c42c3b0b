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

POLICY = """rules 3
feature born date
feature applied date
feature debt number
feature income number
feature bureau number special -1 "No credit file", -9
feature grade category ordered "A", "B", "C", "D"
target outcome class "bad", "good"
let age = years(born, applied)
let ratio = debt / income
card
  base 600
  odds 50 at 600 double 20
  flag "bad" below 560
list bureau average -12
  no_file: if bureau in {-1} then -30
  low: if (bureau <= 590 or missing) then -45 because "Low bureau score"
  default: else 0
list ratio average -6
  high: if (ratio > 0.4 or missing) then -25.5
  default: else 0
list grade average -7
  weak: if grade in {"B", "C", "D"} then -10
  default: else 0
decide action
  young: if age < 21 then "decline" because "Under 21"
  few_points: if points < 530 then "decline"
  check: if ratio > 0.4 then "refer"
  default: else "accept"
"""


def applicants(count, start, no_file, seed):
    """Half a year of rows for `POLICY`."""
    random = np.random.default_rng(seed)
    applied = pd.Timestamp(start) + pd.to_timedelta(random.integers(0, 180, count), "D")
    rows = pd.DataFrame(
        {
            "applied": applied,
            "born": applied - pd.to_timedelta(random.integers(18 * 365, 70 * 365, count), "D"),
            "debt": random.integers(0, 1500, count),
            "income": random.integers(1000, 5000, count),
            "bureau": np.where(random.random(count) < no_file, -1, random.integers(500, 800, count)),
            "grade": random.choice(list("ABCD"), count),
        }
    )
    risk = 0.05 + 0.2 * (rows.bureau <= 590) + 0.2 * (rows.debt / rows.income > 0.4)
    return rows.assign(outcome=np.where(random.random(count) < risk, "bad", "good"))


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
