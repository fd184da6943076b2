"""How many points a sampler may hold at once, so that its memory does not grow with the number of inputs."""

MANY_INPUTS = 1000


def affordable(count: int, dim: int, least: int = 32) -> int:
    """`count` for up to `MANY_INPUTS`. Beyond, as many points as take the same memory, but at least `least`."""
    return min(count, max(least, count * MANY_INPUTS // dim))
