"""The terminal's view of a diagnosis."""

import itertools

from harness.core.diagnosis import Diagnosis, Item
from harness.core.text import counted
from harness.report.tables import printable


def diagnosis_text(diagnosis: Diagnosis) -> str:
    width = max(len(item.name) for item in diagnosis.items)
    lines = []
    for section, items in itertools.groupby(diagnosis.items, lambda item: item.section):
        lines += [printable(section), *(line for item in items for line in _lines(item, width)), ""]
    missing = [item.name for item in diagnosis.items if item.state == "missing"]
    verdict = (
        f"Not ready. {counted(len(missing), 'thing')} to put right: {', '.join(missing)}." if missing else "Ready."
    )
    return "\n".join([*lines, verdict])


def _lines(item: Item, width: int) -> list[str]:
    first, *rest = [printable(line) for line in item.detail.splitlines()] or [""]
    first += f"  [{item.seconds:.1f} s]" if item.seconds is not None else ""
    rest += [f"from {printable(item.source)}"] if item.source else []
    lead = f"  {item.state:<8}{item.name:<{width}}  "
    return [lead + first, *(" " * len(lead) + line for line in rest)]
