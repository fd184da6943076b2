"""The settings of `falsify check`."""

from falsify.core.section import Section


class CheckOptions(Section):
    pass
