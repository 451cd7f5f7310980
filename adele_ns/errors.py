"""The failure that users can act on."""


class AdeleError(Exception):
    """Bad input or a failed reconstruction. Commands print the message, without a traceback, and exit non-zero."""
