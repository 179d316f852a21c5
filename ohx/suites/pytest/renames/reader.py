"""The base's results under the ids that its tests have after the renames, so that the two sides can be compared."""

from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from ohx.core.commands import Ending, EventReader, Reading
from ohx.core.results import Result, Session, TestId


class WithNewIds(EventReader):
    def __init__(self, reader: EventReader, ids: Mapping[TestId, TestId]) -> None:
        self._reader, self._ids = reader, ids

    def feed(self, line: bytes) -> bool:
        return self._reader.feed(line)

    def progress(self) -> tuple[Sequence[Result], int]:
        return self._reader.progress()

    def close(self, ending: Ending) -> Reading:
        reading = self._reader.close(ending)
        return replace(reading, sessions=list(map(self._renamed, reading.sessions)))

    def _renamed(self, session: Session) -> Session:
        results = (replace(each, test=self._ids.get(each.test, each.test)) for each in session.results)
        return replace(session, results=tuple(results))
