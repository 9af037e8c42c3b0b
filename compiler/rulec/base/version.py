"""The version of the package, from which pyproject.toml takes its own."""

VERSION = "0.1.0"
