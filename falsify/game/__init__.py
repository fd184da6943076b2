"""Differential games for testing, after Oh, Sohani and Peng: the disturbance's set, the value, the tests."""
