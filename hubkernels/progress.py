"""How long work tells its caller what it is doing."""


class Progress:
    """Receives progress and drops it. The command line passes a subclass that shows it."""

    def note(self, text: str) -> None:
        """Something happened that is worth a permanent line."""

    def activity(self, text: str) -> None:
        """What is going on now, in one or more lines that replace the previous ones."""


SILENT = Progress()
