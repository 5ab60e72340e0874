"""Takes secrets out of a stream of output, wherever the reads happen to cut it."""

from __future__ import annotations

MASK = b"***"
# A secret of several lines is masked line by line too, but a line such as "}" is no secret.
MIN_LINE = 6


class Masker:
    def __init__(self, secrets: list[bytes]) -> None:
        words = {secret.strip() for secret in secrets}
        lines = {line.strip() for word in words for line in word.splitlines()}
        words |= {line for line in lines if len(line) >= MIN_LINE}
        self._words = [word for word in words if word]
        self._held = b""
        self._covered = 0
        """How much of what is held lies under a mask that is written already."""

    def feed(self, data: bytes) -> bytes:
        """Holds back only an end that may be the beginning of a secret."""
        if not self._words:
            return data
        data = self._held + data
        return self._release(data, min(_undecided_from(data, word) for word in self._words))

    def flush(self) -> bytes:
        return self._release(self._held, len(self._held))

    def mask(self, text: str) -> str:
        masker = Masker(self._words)
        data = masker.feed(text.encode(errors="replace")) + masker.flush()
        return data.decode(errors="replace")

    def _release(self, data: bytes, end: int) -> bytes:
        """Secrets that overlap share one mask, so that no part of either shows."""
        spans = []
        for word in self._words:
            start = data.find(word)
            while 0 <= start < end:
                spans.append((start, start + len(word)))
                start = data.find(word, start + 1)
        parts: list[bytes] = []
        done = self._covered
        for start, stop in sorted(spans):
            if start >= done:
                parts += (data[done:start], MASK)
            done = max(done, stop)
        parts.append(data[done:end])
        self._held, self._covered = data[end:], max(done - end, 0)
        return b"".join(parts)


def _undecided_from(data: bytes, word: bytes) -> int:
    start = data.find(word[:1], max(len(data) - len(word) + 1, 0))
    while start >= 0 and not word.startswith(data[start:]):
        start = data.find(word[:1], start + 1)
    return len(data) if start < 0 else start
