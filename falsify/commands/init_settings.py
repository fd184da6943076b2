"""The settings of `falsify init`."""

from falsify.core.section import AbsolutePath, Section, setting


class InitOptions(Section):
    out: AbsolutePath | None = setting(None, "The project's folder. The default is the working folder.")
