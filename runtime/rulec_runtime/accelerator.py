"""Where compiled kernels are offered to the scorer. The runtime needs none, and knows of none by itself."""

modules: list[str] = []
"""The names of modules with the functions `sifter`, `walker` and `finder`, which give a `scorer.Method`, or None."""
