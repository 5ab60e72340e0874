"""Delivers frames once and in order, in messages that a transport may lose or repeat."""

from __future__ import annotations

KIND = "terminal"
# An acknowledgement waits this long for a frame to travel with.
ACK_SECONDS = 0.05
RESEND_SECONDS = 1.0
MOST_RESEND_SECONDS = 4.0
# Each side sends something at least this many times within the other's patience.
BEATS = 8


class Channel:
    """Keeps one side's state. A message has a `number`, which is 0 if it has no frame, and an `ack`."""

    def __init__(self, patience: float, now: float) -> None:
        self.unacknowledged: list[bytes] = []
        self._patience = patience
        self._acknowledged = 0
        self._sent = 0
        self._received = 0
        self._heard_at = now
        self._speak_at = now
        self._resend_pause = RESEND_SECONDS
        self._resend_at = now

    def is_silent(self, now: float) -> bool:
        return now - self._heard_at > self._patience

    def put(self, frame: bytes) -> None:
        self.unacknowledged.append(frame)

    def take(self, number: int, ack: int, now: float) -> bool:
        """Take a message's header, and tell whether its payload is the next frame."""
        self._heard_at = now
        if 0 < (newly := ack - self._acknowledged) <= len(self.unacknowledged):
            del self.unacknowledged[:newly]
            self._acknowledged, self._sent = ack, max(self._sent, ack)
            self._resend_pause, self._resend_at = RESEND_SECONDS, now + RESEND_SECONDS
        if number:
            self._speak_at = min(self._speak_at, now + ACK_SECONDS)
        if number != self._received + 1:
            return False
        self._received = number
        return True

    def due(self, now: float) -> list[tuple[dict[str, int], bytes]]:
        """Return the header's fields and the payload of each message to send now."""
        if self._sent == self._acknowledged:
            self._resend_at = now + self._resend_pause
        elif now >= self._resend_at:
            self._sent = self._acknowledged
            self._resend_pause = min(2 * self._resend_pause, MOST_RESEND_SECONDS)
            self._resend_at = now + self._resend_pause
        unsent = self.unacknowledged[self._sent - self._acknowledged :]
        numbered = list(enumerate(unsent, self._sent + 1))
        self._sent += len(unsent)
        if not numbered and now >= self._speak_at:
            numbered = [(0, b"")]
        if numbered:
            self._speak_at = now + self._patience / BEATS
        return [({"number": number, "ack": self._received}, frame) for number, frame in numbered]
