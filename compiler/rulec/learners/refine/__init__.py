"""The best list within the user's limits.

`method` reads the task into a `specification`. `search` runs the kernels of `annealing` on `soft_rows`. Then
`outcomes` states what each rule says, `pruning` takes out what does not pay, and `blanks` places unseen values.
"""
