"""The settings of `falsify explain`."""

from falsify.core.section import Section


class ExplainOptions(Section):
    pass
