"""One exception for each way in which a job can fail. Its text is the daemon's message, or the library's."""


class Error(Exception):
    """The base of them all."""


class InvalidError(Error, ValueError):
    """A bad chain, shape or argument."""


class LimitError(Error):
    """Past a limit, which the message names."""


class BusyError(Error):
    """The daemon had no room, in the library's retries too. Try again."""


class UnavailableError(Error, ConnectionError):
    """There is no daemon, or it went away. Try again."""


class CancelledError(Error):
    """The job was cancelled, as when another thread closes its pipe."""


class ProtocolError(Error):
    """The two sides do not understand each other."""


class FailedError(Error):
    """The device or the system failed."""


class ExpiredError(Error, TimeoutError):
    """The job's deadline passed."""


class DeniedError(Error, PermissionError):
    """A missing or wrong token, or a certificate that fails."""


class NoteWarning(UserWarning):
    """A job is valid, but probably a mistake. The text begins with "note: ", and changes no result."""
