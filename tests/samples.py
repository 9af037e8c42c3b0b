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


CARD = """rules 2
feature income number
feature age number
feature housing category
target risk class "bad", "good"

card
  base 560
  odds 50 at 600 double 20
  flag "bad" below 530

list income
  low: if income <= 1200 then -35 because "Low income"
  modest: if income <= 2500 then -10
  default: else 0

list young_renter
  r1: if age <= 25 and housing in {"rent"} then -20 because "Short history at this address"
  default: else 0

list age
  r1: if age > 40 then 10
  default: else 0
"""
