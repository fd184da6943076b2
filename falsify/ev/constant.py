"""`ev=constant`: the inputs of a user's system, each fixed for the whole of a scenario."""

from falsify.core.section import Choice


class Config(Choice):
    pass
