"""Errors that users see. Each message names the cause and the remedy."""


class SdrsearchError(Exception):
    """Base of every error raised on purpose. The command line prints it with no traceback."""

    exit_code = 2


class InputError(SdrsearchError, ValueError):
    """A bad setting, argument or file."""


class StorageError(SdrsearchError):
    """A result could not be written."""


class RadioError(SdrsearchError):
    """A radio or array could not be opened, or failed."""

    exit_code = 4
