"""The probability of failure under the prior, with an interval that holds."""
