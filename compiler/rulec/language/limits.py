"""The format version, and the sizes past which a program is refused."""

FORMAT_VERSION = 3  # the newest; a file states the oldest that holds its program

MAX_FILE_BYTES = 256 * 2**20
MAX_RULES = 1_000_000  # over all the lists of a sum
MAX_LIST_RULES = 20_000  # in a first-match list or a vote
MAX_TESTS = 200  # in one rule, which must fit a Java method that the JIT compiles
MAX_TEXT = 5_000  # characters in a name, category, class or reason; R caps a string at 10,000
MAX_INTEGER = 2**53  # R and SQLite's columns hold larger integers inexactly
MAX_POINTS = 10**6  # in one line of a card
MAX_CARD_LISTS = 200  # and the lists and terms of a sum that gives reasons
MAX_TERMS = 500
MAX_LETS = 200
MAX_FORMULA_PARTS = 200  # names, constants, operators and functions
MAX_FORMULA_DEPTH = 24  # with the formulas of the derived values that it uses
MAX_CODES = 50  # special codes of one number
MAX_DECISIONS = 50
MAX_PROBLEMS = 50  # reported at once
