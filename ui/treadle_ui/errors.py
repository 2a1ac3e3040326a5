"""The editor's own error."""

from treadle import TreadleError


class EditorUnavailable(TreadleError):
    """This machine cannot show the editor or draw geometry. The message says what to install."""
