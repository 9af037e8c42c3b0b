"""The best list for a given number of rules.

`method` reads the task into `cases` and a `brief`. `choosing` settles the size (`sizing`) and runs the `search` on the
binned `problem` that `posing` makes, with synthetic rows from `teaching`. A `walker` does the searching through the
kernels in `fitting`, `tallies` and `accounting`. `finishing` checks the result against the real rows.
"""
