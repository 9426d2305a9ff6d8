"""A comment is read whole up to the limit, and past it its writer is told."""

from harness.core.notes import ALL_NOTES_CHARACTERS, NOTE_CHARACTERS, shortened
from harness.core.rounds import Note


def around(words, length):
    return words.center(length, ".")


def test_only_a_comment_past_the_limit_is_cut_and_its_writer_hears_of_it(in_process, site, model):
    texts = [f"Seen here too ({number})." for number in range(30)]
    texts += [around("Never round it", NOTE_CHARACTERS), around("Out of reach", NOTE_CHARACTERS + 100)]
    for text in texts:
        site.github.comment(site.repository, site.issue, text)
    too_long = site.issue.comments[-1]

    assert site.run().outcome == "unverified"

    brief, status = model.requests_of("writer")[0].text, site.issue.comments[-1].body
    assert all(text in brief for text in texts[:-1]) and "Out of reach" not in brief
    assert status.count("was too long") == 1 and f"#issuecomment-{too_long.id})" in status
    assert "12,000 of 12,100 characters" in status and site.pull.body.count("12,000 of 12,100 characters") == 1


def test_where_all_are_too_long_together_the_oldest_give_way():
    fitting = ALL_NOTES_CHARACTERS // NOTE_CHARACTERS
    texts = ["Short", *["x" * NOTE_CHARACTERS] * (fitting + 2)]
    notes = [Note(id=str(number), author="owner", text=text) for number, text in enumerate(texts)]

    assert shortened(notes) == {"1": 600, "2": 600}
    assert shortened(notes[3:]) == {}
