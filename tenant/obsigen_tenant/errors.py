"""Failures that a person can act on."""


class Problem(Exception):
    """A failure whose message names the cause and the next step.

    The command line prints it; a page shows it with the HTTP status.
    """

    def __init__(self, message: str, status: int = 400) -> None:
        super().__init__(message)
        self.message = message
        self.status = status
