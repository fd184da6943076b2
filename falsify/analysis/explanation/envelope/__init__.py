"""A safe envelope: a readable rule on few inputs, attacked by a search, with a bound on failing inside it."""

from falsify.analysis.explanation.envelope.procedure import find_envelope
from falsify.analysis.explanation.envelope.result import Envelope

__all__ = ["Envelope", "find_envelope"]
