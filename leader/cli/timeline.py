"""`status --timeline`: where each action's time went, and what it used."""

import time

from leader.cli.terminal import STATE_COLOURS, STATE_SIGNS, Stream, fitted, harmless, width_of
from leader.core.amounts import show_bytes, show_cpu, show_duration, show_memory
from leader.core.records import Action, JobState
from leader.core.rightsizing import Use, use_of
from leader.core.timeline import RUNNING, STARTING, WAITING, Span, Timeline

SIGNS = {WAITING: ("·", "dim"), STARTING: ("░", "yellow"), RUNNING: ("█", "cyan")}
MAX_NAME = 24
MAX_SUGGESTIONS = 20


def print_timeline(stream: Stream, state: JobState, actions: list[Action]) -> None:
    job, timeline = state.job, Timeline(state)
    if not job.started:
        stream.line("It has not started.")
        return
    now = job.ended or time.time()
    uses = [use_of(state, action) for action in actions]
    spans = list(map(timeline.spans, actions))
    figures = [
        ("TIME", "MEMORY", "CPU"),
        *((_took(s, now), *_used(u)) for s, u in zip(spans, uses, strict=True)),
    ]
    widths = [max(map(len, column)) for column in zip(*figures, strict=True)]
    names = min(max(width_of(action.name) for action in actions), MAX_NAME)
    cells = max(stream.size.columns - names - sum(widths) - 10, 12)

    def right(row: tuple[str, ...]) -> str:
        return "".join(f"  {text:>{width}}" for text, width in zip(row, widths, strict=True))

    total = max(now - job.started, 0.001)
    lines = [
        stream.paint(
            f"{'':{names + 3}}0{show_duration(total):>{cells - 1}}{right(figures[0])}", "dim"
        )
    ]
    for action, own, row in zip(actions, spans, figures[1:], strict=True):
        sign = stream.paint(STATE_SIGNS[action.state], STATE_COLOURS.get(action.state))
        bar = _bar(
            stream,
            [(s.kind, s.start - job.started, (s.end or now) - job.started) for s in own],
            total,
            cells,
        )
        lines.append(f"{sign} {fitted(action.name, names)} {bar}{right(row)}".rstrip())
    legend = "  ".join(f"{stream.paint(*SIGNS[kind])} {kind}" for kind in SIGNS)
    lines += ["", f"{legend}    memory and CPU: peak/requested", ""]
    suggested = [
        (a.name, u.suggestion)
        for a, u in zip(actions, uses, strict=True)
        if u and u.suggestion and not a.parent
    ]
    lines += (
        harmless(f"{name} would suit resources: {size}")
        for name, size in suggested[:MAX_SUGGESTIONS]
    )
    stream.line("\n".join(lines))


def _bar(stream: Stream, spans: list[tuple[str, float, float]], total: float, cells: int) -> str:
    """Running is drawn last, and always gets a cell."""
    bar = [" "] * cells
    for kind, start, end in sorted(spans, key=lambda span: span[0] == RUNNING):
        first = min(max(round(start / total * cells), 0), cells - 1)
        last = min(max(round(end / total * cells), first + (kind == RUNNING)), cells)
        bar[first:last] = [stream.paint(*SIGNS[kind])] * (last - first)
    return "".join(bar)


def _took(spans: list[Span], now: float) -> str:
    return show_duration(sum((span.end or now) - span.start for span in spans)) if spans else ""


def _used(use: Use | None) -> tuple[str, str]:
    if not use:
        return "", ""
    peak = (
        f"{round(use.memory / 2**20)}Mi"
        if use.memory < 2**30
        else show_bytes(use.memory).replace(" GiB", "Gi")
    )
    cores = show_cpu(use.millicores) if use.millicores < 1000 else f"{use.millicores / 1000:.1f}"
    return f"{peak}/{show_memory(use.asked.memory)}", f"{cores}/{show_cpu(use.asked.millicores)}"
