"""The format version, and the sizes past which a program is refused."""

FORMAT_VERSION = 1

MAX_FILE_BYTES = 256 * 2**20
MAX_RULES = 1_000_000  # over all the lists of a sum
MAX_LIST_RULES = 20_000  # in a first-match list or a vote
MAX_TESTS = 500  # in one rule; SQLite parses an AND chain of 997
MAX_INTEGER = 2**53  # R and SQLite's columns hold larger integers inexactly
MAX_PROBLEMS = 50  # reported at once
