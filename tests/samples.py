"""Rule files that several tests share."""

CREDIT = """\
rules 1

feature age number
feature `monthly income` number
feature housing category
target risk class "bad", "good"

# The first rule that matches decides.
list main
  young_renter: if age <= 25.5 and housing in {"rent", "other"} then "bad"
  low_income: if (`monthly income` < 1200 or missing) and housing not in {"own"} then "bad"
  r3: if 30 < age <= 60 then "good"
  r4: if housing is missing then "bad"
  default: else "good"
"""


def rules(*lines, features="feature x number\nfeature y number\nfeature c category", target='target t class "a", "b"'):
    """A first-match list whose default is "b", unless the last line is one."""
    default = [] if lines and ": else" in lines[-1] else ['default: else "b"']
    return "\n".join(["rules 1", features, target, "list main", *lines, *default]) + "\n"
