"""The keys of `falsify deploy`."""

from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, NonNegativeInt, model_validator

from falsify.core.section import AbsolutePath, Section

MOST_EXPORTS = 500
Target = Literal["f1tenth", "autorally", "openscenario"]
Side = Annotated[float, Field(ge=1, le=10_000)]
Ids = Annotated[
    list[NonNegativeInt],
    BeforeValidator(lambda value: [value] if type(value) is int else value),
    Field(min_length=1, max_length=MOST_EXPORTS),
]


class Request(Section):
    target: Target | None
    count: Annotated[int, Field(ge=1, le=MOST_EXPORTS)]
    select: Literal["likely", "worst"]
    mode: NonNegativeInt | None
    type: Literal["Type-1", "Type-2"] | None
    ids: Ids | None
    likelihood: Annotated[float, Field(ge=0, le=1)] | None
    trials: Annotated[int, Field(ge=10, le=100_000)]
    floor: tuple[Side, Side] | None
    scale: Annotated[float, Field(ge=0.001, le=1000)] | None
    location: AbsolutePath | None

    @model_validator(mode="after")
    def _one_way(self) -> Self:
        if self.ids and (self.mode is not None or self.type):
            raise ValueError(
                "ids names the failures, so mode and type have none to choose. Drop one or the other"
            )
        return self

    @property
    def likely(self) -> bool:
        return self.select == "likely" and not self.ids

    @property
    def wanted(self) -> int:
        return len(set(self.ids)) if self.ids else self.count
