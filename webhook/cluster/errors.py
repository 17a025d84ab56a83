"""The one error that talking to a cluster raises."""


class ClusterError(Exception):
    """One line for an operator. `status` is the HTTP status, or 0 if there was no answer."""

    def __init__(self, message: str, status: int = 0) -> None:
        super().__init__(" ".join(message.split()))
        self.status = status
        self.warnings: list[str] = []  # Admission's warnings, which a refusal can carry too.
