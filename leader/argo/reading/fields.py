"""Reads the fields of an Argo object with their types checked, and remembers which were read."""

import contextlib
import json
from collections.abc import Iterator, Mapping
from typing import Any

from leader.argo.report import Place, Report, Untranslatable


class Map(dict[str, Any]):
    """Holds a mapping from a file, with the place of each key."""

    def __init__(self, place: Place) -> None:
        super().__init__()
        self.place = place
        self.places: dict[str, Place] = {}


def dig(value: Any, *path: str) -> Any:
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def scalar_text(value: Any) -> str:
    """Return a value as Argo spells it where it wants text."""
    if isinstance(value, str):
        return value
    if isinstance(value, float) and value.is_integer() and abs(value) < 1e21:
        return str(int(value))
    return json.dumps(value, separators=(",", ":"), sort_keys=True, ensure_ascii=False)


def merged(base: Any, own: Any) -> Any:
    """Lay `own` over `base` as a strategic merge patch does, with named list entries merged by name."""
    if isinstance(base, Map) and isinstance(own, Map):
        both = Map(own.place)
        both.places = {**base.places, **own.places}
        both.update(base)
        both.update({k: merged(base.get(k), v) for k, v in own.items() if v is not None})
        return both
    for key in ("mountPath", "name"):
        if _all_have(base, key) and _all_have(own, key):
            entries = {each[key]: each for each in base}
            for each in own:
                entries[each[key]] = merged(entries.get(each[key]), each)
            return list(entries.values())
    return own


def without(data: Map, *keys: str) -> Map:
    rest = Map(data.place)
    rest.places = data.places
    rest.update({key: value for key, value in data.items() if key not in keys})
    return rest


def only(data: Map, *keys: str) -> Map:
    return without(data, *(data.keys() - keys))


def misplaced(*keys: str) -> dict[str, str]:
    """Return the notes for fields that people write where Argo has none."""
    return dict.fromkeys(keys, "Argo has no such field in this place, so it is left out")


def _all_have(entries: Any, key: str) -> bool:
    return isinstance(entries, list) and all(
        isinstance(each, Map) and isinstance(each.get(key), str) for each in entries
    )


class Fields:
    """Wraps one mapping. A field of the wrong type is reported, and then counts as absent."""

    def __init__(self, data: Map, report: Report) -> None:
        self.data = data
        self.report = report
        self._read: set[str] = set()

    def __contains__(self, key: str) -> bool:
        return self.data.get(key) is not None

    def __bool__(self) -> bool:
        return bool(self.data)

    def place(self, key: str = "") -> Place:
        return self.data.places.get(key, self.data.place)

    def raw(self, key: str) -> Any:
        self._read.add(key)
        return self.data.get(key)

    def text(self, key: str, default: str = "") -> str:
        return default if (value := self.raw(key)) is None else scalar_text(value)

    def flag(self, key: str) -> bool:
        return bool(self._typed(key, bool, "true or false"))

    def listed(self, key: str) -> list[Any]:
        return self._typed(key, list, "a list") or []

    def texts(self, key: str) -> list[str]:
        return ["" if each is None else scalar_text(each) for each in self.listed(key)]

    def child(self, key: str) -> "Fields":
        return Fields(self._typed(key, Map, "a mapping") or Map(self.place(key)), self.report)

    def children(self, key: str) -> list["Fields"]:
        return self.each_of(key, self.listed(key))

    def each_of(self, key: str, entries: list[Any]) -> list["Fields"]:
        if not all(isinstance(each, Map) for each in entries):
            self.problem(key, "each entry must be a mapping")
        return [Fields(each, self.report) for each in entries if isinstance(each, Map)]

    def by_name(self, key: str) -> dict[str, "Fields"]:
        return {each.text("name"): each for each in self.children(key)}

    def problem(self, key: str, message: str) -> None:
        source = {key: value} if (value := self.raw(key)) is not None else None
        self.report.problem(self.place(key), f"{key}: {message}", source)

    def note(self, key: str, message: str) -> None:
        self._read.add(key)
        self.report.note(self.place(key), f"{key}: {message}")

    @contextlib.contextmanager
    def translating(self, key: str) -> Iterator[None]:
        """Report an `Untranslatable` as a problem of this field, and go on after the block."""
        try:
            yield
        except Untranslatable as error:
            self.problem(key, str(error))

    def unread(self) -> dict[str, Any]:
        """Return the fields that nothing has read, and count them as read."""
        return {key: self.raw(key) for key in self.data if key not in self._read and key in self}

    def finish(self, *harmless: str, notes: Mapping[str, str] | None = None) -> None:
        """Report each field that nothing has read, so that none is dropped in silence."""
        for key, value in self.unread().items():
            if notes and key in notes:
                self.note(key, notes[key])
            elif key not in harmless and value not in ([], {}):
                self.problem(key, "this field is not translated: get its effect another way")

    def _typed(self, key: str, kind: type, wanted: str) -> Any:
        if (value := self.raw(key)) is None or isinstance(value, kind):
            return value
        self.problem(key, f"must be {wanted}")
        return None
