"""The settings of `falsify diff`."""

from falsify.core.section import Section


class DiffOptions(Section):
    pass
