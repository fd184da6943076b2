"""Errors that the user can act on."""


class InputError(Exception):
    """Bad input. The command line prints the message alone and exits with status 2.

    The message names the key or file, the value, and what to change.
    """
