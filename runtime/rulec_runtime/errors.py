"""The root of every error and warning that is meant for the user."""


class RulecError(ValueError):
    """Bad input or usage. The message names the cause and, where there is one, the way out."""


class RulecWarning(UserWarning):
    """The work goes on, but the user should know."""
