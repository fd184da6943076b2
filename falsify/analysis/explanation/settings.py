"""The settings of `falsify explain`."""

from typing import Any

from falsify.core.section import Section, setting


class ExplainOptions(Section):
    budget: int = setting(
        2000, "The most simulations, for the causes and the envelope together.", ge=1, le=10**7
    )
    nominal: dict[str, Any] | None = setting(
        None, "nominal.NAME=VALUE is what an input is without disturbance. The default is the prior's centre."
    )
