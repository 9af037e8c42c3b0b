"""The best list for a given number of rules.

`method` reads the task into `cases`, `constraints` and an `objective`. `sizing` settles the number of rules and runs
the `search`, whose steps are the kernels in `moves`. `finishing` checks the result against the real rows.
"""
