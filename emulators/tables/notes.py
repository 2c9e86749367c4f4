"""A record of the data that a reader dropped, and of the assumptions that it made."""

from collections.abc import Iterable

from emulators.data.errors import format_list

# The key in `DataFrame.attrs` under which a file loader passes on its (topic, item) pairs.
NOTES_ATTRIBUTE = "emulith_notes"

BLANK_RUNS = "Left out runs whose values are all blank"
UNMATCHED_HISTORY = "Left out historical runs that share their labels with no scenario"
RUNS_WITHOUT_VARIABLES = "Left out runs that have none of the requested variables"
DROPPED_RUN_TOPICS = (BLANK_RUNS, UNMATCHED_HISTORY, RUNS_WITHOUT_VARIABLES)
HISTORY_ONLY_SERIES = "Left out series that only historical runs have"


class Notes:
    """Items grouped by topic, so that the sentence count does not grow with the file count."""

    def __init__(self) -> None:
        self._items_by_topic: dict[str, dict[str, None]] = {}

    def add(self, topic: str, items: Iterable[object]) -> None:
        """Record items, without duplicates.

        Args:
            topic: The start of the sentence that reports them.
            items: The items.
        """
        for item in items:
            self._items_by_topic.setdefault(topic, {})[str(item)] = None

    def format_sentences(self, topics: Iterable[str] | None = None) -> tuple[str, ...]:
        """Format the notes.

        Args:
            topics: The topics to include; None includes all.

        Returns:
            One sentence for each topic that has items.
        """
        return tuple(
            f"{topic}: {format_list(self._items_by_topic[topic])}."
            for topic in (self._items_by_topic if topics is None else topics)
            if topic in self._items_by_topic
        )
