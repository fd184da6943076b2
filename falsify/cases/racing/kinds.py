"""The disturbances that a race takes. Help lists them, so JAX is not imported here."""

from falsify.ev.disturbances import CHANNELS, START, Kind

KINDS = (
    CHANNELS
    | START
    | {
        "friction": Kind("A factor on the tyres' friction.", 1, 0.01, 5),
        "patch_friction": Kind(
            "The same on a patch of the track.", 1, 0.01, 5, has_parts=True, may_vary=False
        ),
        "patch_offset": Kind(
            "From the scenario's place to the patch's middle [m].", has_parts=True, may_vary=False
        ),
        "patch_length": Kind("Of the patch [m].", least=0, has_parts=True, may_vary=False),
        "lidar_noise": Kind("The standard deviation of each range [m].", least=0),
        "lidar_dropout": Kind("The chance that a beam has no echo, and gives the greatest range.", 0, 0, 1),
        "opponent_gap": Kind(
            "How far ahead the opponent starts, or behind if negative [s].", 3, -3, 3, may_vary=False
        ),
        "opponent_pace": Kind("Its speed, as a share of the planned speed.", 1, 0.2, 2),
        "opponent_line": Kind(
            "Where it wants to drive, from -1 at the right edge to 1 at the left.", 0, -1, 1
        ),
        "opponent_blocking": Kind("How far it leaves that line to stay in front of the car.", 0, 0, 1),
    }
)
