"""The task, with all that people have said about it since."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from harness.core.errors import QuerywrightError
from harness.core.ledger import quotes
from harness.core.notes import NOTE_CHARACTERS, how_much_was_read, shortened
from harness.core.records import Question
from harness.core.rounds import Note, RoundInfo
from harness.core.text import clip

MAX_TASK_CHARACTERS = 100_000
MOST_QUESTIONS = 2

_HUNK_LINES = 8
_HUNK_CHARACTERS = 800


@dataclass
class Task:
    request: str
    """It grows by each answer that the user gives during the run."""
    on_question: Callable[[Question], str | None] | None = None
    earlier: Sequence[Note] = ()
    notes: Sequence[Note] = ()
    questions: int = 0
    gaps: Sequence[str] = ()
    """One for each note that was too long to be read whole."""

    @classmethod
    def of_round(cls, task: str, situation: RoundInfo) -> "Task":
        earlier, notes = (
            [note for note in each if not note.is_lesson] for each in (situation.earlier, situation.notes)
        )
        limits = shortened(said := [*earlier, *notes])
        gaps = [
            f"A comment by {note.author} ({note.id}) was too long. {how_much_was_read(note, limits[note.id])}"
            for note in said
            if note.id in limits
        ]
        earlier, notes = ([_shortened(n, limits.get(n.id, NOTE_CHARACTERS)) for n in each] for each in (earlier, notes))
        return cls(checked_task(task), None, earlier, notes, gaps=gaps)

    @property
    def text(self) -> str:
        """What may be quoted: people's words, without the diff hunks and questions that a model wrote."""
        return "\n\n".join([self.request, *(note.text for note in (*self.earlier, *self.notes))])

    def says(self, quote: str) -> bool:
        return quotes(quote, self.text)

    def notes_say(self, quote: str) -> bool:
        return any(quotes(quote, note.text) for note in self.notes)

    def ask(self, question: Question) -> str | None:
        """The user's answer, or None if nobody can give one now."""
        self.questions += 1
        for note in reversed([*self.earlier, *self.notes]):
            if note.question and note.question.text == question.text:
                return note.text
        answer = ((self.on_question and self.on_question(question)) or "").strip()
        if answer:
            self.request += f"\n\nQuestion: {question.text}\nAnswer: {answer}"
        return answer or None


def checked_task(text: str) -> str:
    if not (text := _plain(text)):
        raise QuerywrightError("The task is empty. Describe the change, as an argument or with --task-file.")
    if len(text) > MAX_TASK_CHARACTERS:
        raise QuerywrightError(f"The task is longer than {MAX_TASK_CHARACTERS:,} characters. Shorten it.")
    return text


def _plain(text: str) -> str:
    return text.encode(errors="replace").decode().replace("\r\n", "\n").replace("\0", "").strip().lstrip("\ufeff")


def _shortened(note: Note, room: int) -> Note:
    text = clip(_plain(note.text), room)
    # A hunk ends at the line that the note is about.
    hunk = "\n".join(_plain(note.hunk).split("\n")[-_HUNK_LINES:])[-_HUNK_CHARACTERS:]
    return note.model_copy(update={"text": note.question.resolve(text) if note.question else text, "hunk": hunk})
