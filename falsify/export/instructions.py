"""How a lab applies each disturbance, in words for the sheet."""

from falsify.ev.disturbances import kind_of
from falsify.export.scenario import Applied, Layout

_UNITS = {"x": "m", "y": "m", "heading": "rad", "steer": "rad", "yaw_rate": "rad/s", "accel": "m/s²"}
_UNITS |= dict.fromkeys(("vx", "vy", "speed"), "m/s")
_HOW = {
    "action_delay": "Hold {what} back for {ms} ms, on top of the car's own delay.",
    "observation_delay": "Give the controller {what} as it was {ms} ms before.",
    "bias": "Add {amount} to {what}.",
    "noise": "Add white noise with a deviation of {amount} to {what}.",
    "dropout": "Use {what} of the step before in {percent}% of the steps, at random.",
    "lidar_noise": "Add normal noise with a deviation of {number} m to each range.",
    "lidar_dropout": "Set {percent}% of the beams, at random, to the greatest range.",
    "friction": "Use tyres or a floor with {percent}% of the grip. In the gym, multiply mu by {number}.",
    "start_offset": "{by_hand} {number} m to the left of its line.",
    "start_heading": "{by_hand} turned {number} rad to the left of its line.",
    "start_speed": "{by_hand} {number} m/s faster than the controller would have it.",
}


def how_to_apply(layout: Layout) -> dict[str, str]:
    """By the disturbance's name."""
    return {name: _sentence(kind_of(name), applied) for name, applied in layout.disturbances.items()}


def _sentence(kind: str, applied: Applied) -> str:
    channel, _, effect = kind.partition("_")

    def span(factor: float) -> str:
        return " to ".join(dict.fromkeys(f"{factor * end:.3g}" for end in applied.range))

    units = {_UNITS.get(part, "") for part in applied.of or ()}
    whole = "the state" if channel == "observation" and effect in ("bias", "noise") else f"the {channel}"
    text = (_HOW.get(kind) or _HOW[effect]).format(
        what=f"the {channel}'s {' and '.join(applied.of)}" if applied.of else whole,
        amount=f"{span(1)} {units.pop() if len(units) == 1 else 'in SI units'}",
        number=span(1),
        ms=" to ".join(dict.fromkeys(f"{1000 * end:.0f}" for end in applied.range)),
        percent=span(100),
        by_hand=f"Drive the run-up by hand, and hand over at {applied.at or 0:.1f} s with the car",
    )
    if applied.since:
        until = f" Until then its value is {applied.before:.3g}." if applied.before else ""
        text = f"From {applied.since:.2f} s on, {text[0].lower()}{text[1:]}{until}"
    return f"{text} It varies over time, as scenario.json says." if applied.times else text
