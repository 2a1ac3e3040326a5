"""The status bar: passing messages, slow work, and the request for trust."""

from PySide6.QtCore import Qt, QTimer
from PySide6.QtWidgets import QPushButton, QStatusBar

from treadle_ui.dialogs import ask
from treadle_ui.evaluator import Evaluator
from treadle_ui.session import Session
from treadle_ui.widgets.basic import ElidedLabel, Label, text_button

MESSAGE_MS = 8000
_TRUST_QUESTION = (
    "This graph asks to run Python code, or to write in a way that could replace or copy your files. "
    "With trust it can do anything that you can do on this computer.\n\n"
    "Trust it only if you know where it came from. Trust lasts until the graph is closed."
)


class StatusBar(QStatusBar):
    def __init__(self, session: Session, evaluator: Evaluator) -> None:
        super().__init__()
        self._session, self._evaluator = session, evaluator
        self._asked_for_trust = False
        self.message, self.activity = ElidedLabel(), Label(tone="warning")
        self.trust = QPushButton("Trust This Graph…")
        self.failures = text_button("", "Go to the next node that has failed (Shift+F8)")
        self.failures.setObjectName("failures")
        self.failures.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self.setSizeGripEnabled(False)
        self.setContentsMargins(6, 0, 6, 0)
        self.addWidget(self.message, 1)
        self.addPermanentWidget(self.activity)
        for button in (self.failures, self.trust):
            self.addPermanentWidget(button)
            button.hide()
        self._expiry = QTimer(self, singleShot=True, interval=MESSAGE_MS)
        self._expiry.timeout.connect(self.message.clear)
        self.trust.clicked.connect(self._ask_for_trust)
        session.reported.connect(self._show_message)
        session.graph_replaced.connect(lambda: setattr(self, "_asked_for_trust", False))
        evaluator.changed.connect(self._refresh)

    def _show_message(self, text: str, tone: str) -> None:
        self.message.show_text(text, tone)
        self._expiry.start()

    def _refresh(self) -> None:
        evaluator, needs_trust = self._evaluator, self._evaluator.needs_trust
        if evaluator.cancelled:
            self.activity.setText("Cancelled. F5 runs it again.")
        elif evaluator.is_slow and not self._session.playing:
            self.activity.setText("Working… Esc cancels.")
        else:
            self.activity.setText("Part of this graph needs trust to run." if needs_trust else "")
        self.trust.setVisible(needs_trust)
        count = len(evaluator.failed)
        self.failures.setText(f"{count:,} node{'s' * (count != 1)} failed")
        self.failures.setVisible(count > 0)
        # Only a graph just opened asks unprompted: a dialog that appears mid-sentence would catch the keystrokes.
        if needs_trust and not self._asked_for_trust and self._session.root.undo_label is None:
            self._asked_for_trust = True
            QTimer.singleShot(0, self, self._ask_for_trust)

    def _ask_for_trust(self) -> None:
        graph = self._session.root
        answer = ask(self.window(), "Trust This Graph?", _TRUST_QUESTION, ["Trust", "Not Now"], default="Not Now")
        if answer == "Trust" and graph is self._session.root:
            self._session.set_trusted(True)
