"""How much of people's comments a model reads."""

from collections.abc import Sequence

from harness.core.rounds import Note

NOTE_CHARACTERS = 12_000
ALL_NOTES_CHARACTERS = 180_000
_LEAST_CHARACTERS = 600


def shortened(notes: Sequence[Note]) -> dict[str, int]:
    """The ids of the notes that are not read whole, each with the number of characters that are.

    `notes` are oldest first. Where they are too long together, the oldest are cut, since later ones overrule.
    """
    kept, left = {}, ALL_NOTES_CHARACTERS
    for note in reversed(notes):
        if not note.is_lesson:
            room = max(_LEAST_CHARACTERS, min(NOTE_CHARACTERS, left))
            left -= min(len(note.text), room)
            if len(note.text) > room:
                kept[note.id] = room
    return kept


def how_much_was_read(note: Note, room: int) -> str:
    limit = (
        f"The limit for one comment is {NOTE_CHARACTERS:,}."
        if room == NOTE_CHARACTERS
        else f"The limit for all comments together is {ALL_NOTES_CHARACTERS:,}, and the oldest give way."
    )
    return f"The model read only its start and its end: {room:,} of {len(note.text):,} characters. {limit}"
