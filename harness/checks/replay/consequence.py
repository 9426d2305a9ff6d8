"""What a call now does, as one sentence with the values that were seen."""

from collections import Counter

from pydantic import JsonValue

from harness.core.outcomes import inline, is_response, is_written, row_writes, unequal_parts
from harness.core.replay import CallWitness
from harness.core.text import counted, listed, one_line
from harness.evidence.replay.differences import words_in

_VALUE = 40
_PLAIN = {
    "another writer": "now undoes what another session writes to the same row meanwhile",
    "a new reference": "now fails if another session adds a row that refers to one which it deletes",
    "commits": "no longer commits what it writes",
    "statements": "now sends a query for each row",
    "connection": "now leaves a setting or a lock on its connection, where the next user of that will meet it",
    "mail": "now sends other mail",
    "prints": "now prints something else",
    "arguments": "now leaves other values in its arguments",
}


def consequence(witness: CallWitness) -> str:
    if witness.kind == "race" and witness.aspect not in _PLAIN:
        when = f"when `{witness.rival}` runs at the same time" if witness.rival else "when it is called twice at once"
        return f"`{witness.call}` can now {_in_a_race(witness)} {when}."
    return f"`{witness.call}` {_effect(witness)}."


def _effect(witness: CallWitness) -> str:
    aspect, _, place = witness.aspect.partition(".")
    if witness.kind == "atomicity" and (witness.write or aspect == "tables"):
        tables = place or (listed(list(witness.after), 3) if isinstance(witness.after, dict) else "")
        cause = f"write {witness.write}" if witness.write else "it"
        return f"now leaves a part of its work committed{f' in {tables}' if tables else ''} when {cause} fails"
    if aspect == "raises":
        old, new = map(_error, (witness.before, witness.after))
        if witness.write:
            return f"now raises {new} when write {witness.write} meets{str(witness.after).partition(':')[2]}"
        return f"now raises {new}" + (f" in place of {old}" if old else "") if new else f"no longer raises {old}"
    if aspect == "mocks":
        return f"now hands other values to what its test mocks{_other_words(str(witness.before), str(witness.after))}"
    if aspect == "tables":
        return _in_a_table(witness.before, witness.after, place)
    return _PLAIN.get(aspect) or _returned(witness)


def _error(raised: JsonValue) -> str:
    return str(raised or "").lstrip('"').partition(":")[0]


def _in_a_race(witness: CallWitness) -> str:
    serial, at_once = (
        [each["raises"] for each in calls.values() if isinstance(each, dict) and each.get("raises")]
        if isinstance(calls, dict)
        else []
        for calls in (witness.before, witness.after)
    )
    if errors := [each for each in at_once if each not in serial] or at_once[len(serial) :]:
        return f"raise {_error(errors[0])}"
    for name, old, new in unequal_parts(witness.before, witness.after):
        if name == "returns":
            return f"return {_value(new)} in place of {_value(old)}"
        if name and not any(isinstance(each, list | dict) for each in (old, new)):
            return f"end with {_value(new, name)} in place of {_value(old)}"
    return "act on rows that the other call has already changed"


def _in_a_table(before: JsonValue, after: JsonValue, table: str) -> str:
    old, new = (_writes(each) for each in (before, after))
    if old != new:
        now, then = (_counts(each, past) for each, past in ((new, False), (old, True)))
        return f"now {now} in {table}, where it {then}"
    name, was, value = next(unequal_parts(before, after), ("", before, after))
    return f"now leaves {_value(value, name)} in {table}, where it left {_value(was)}"


def _writes(tree: JsonValue) -> Counter[str]:
    pairs = row_writes(tree) if is_written(tree) else []
    return Counter("update" if was and row else "insert" if row else "delete" for was, row in pairs)


def _counts(writes: Counter[str], past: bool) -> str:
    verbs = {verb: f"{verb.removesuffix('e')}ed" if past else f"{verb}s" for verb in writes}
    done = " and ".join(f"{verbs[verb]} {counted(count, 'row')}" for verb, count in sorted(writes.items()))
    return done or ("wrote nothing" if past else "writes nothing")


def _returned(witness: CallWitness) -> str:
    before, after = witness.before, witness.after
    if is_response(before) and is_response(after) and before["status"] != after["status"]:
        return f"now answers {after['status']}, where it answered {before['status']}"
    if witness.kind == "order":
        return "now returns the same items in another order"
    parts = sorted(unequal_parts(before, after), key=lambda part: part[0] != witness.part)
    name, old, new = next(iter(parts), ("", before, after))
    field = witness.aspect.rpartition(".")[2]
    name = name or (field if field.isidentifier() and field not in ("returns", "body") else "")
    if isinstance(old, list) and isinstance(new, list):
        return f"now returns {counted(len(new), 'item')}{f' in {name}' if name else ''}, where it returned {len(old):,}"
    if isinstance(old, dict) and isinstance(new, dict) and old and new:
        fields = {"no longer returns": old.keys() - new.keys(), "now also returns": new.keys() - old.keys()}
        return " and ".join(f"{how} {listed(sorted(names))}" for how, names in fields.items() if names)
    if isinstance(old, str) and isinstance(new, str) and max(len(old), len(new)) >= _VALUE:
        place = f" in {name}" if name not in ("", "body") else ""
        return f"now returns another text{place}{_other_words(old, new)}"
    if not name and max(len(inline(before)), len(inline(after))) <= _VALUE:
        old, new = before, after
    return f"now returns {_value(new, name)}, where it returned {_value(old)}"


def _other_words(old: str, new: str) -> str:
    was, now = (Counter(words_in(text)) for text in (old, new))
    own = {"with": [word for word in now if word not in was], "without": [word for word in was if word not in now]}
    own = own if any(own.values()) else {"with more of": list(now - was), "with less of": list(was - now)}
    said = [f"{how} {listed([_value(word) for word in words], 3)}" for how, words in own.items() if words]
    return f", {' and '.join(said)}" if said else ""


def _value(value: JsonValue, name: str = "") -> str:
    text = one_line(inline(value), _VALUE).replace("`", "'")
    return f"`{name} = {text}`" if name else f"`{text}`"
