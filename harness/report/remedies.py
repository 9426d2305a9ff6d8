"""What to do about a finding."""

from dataclasses import dataclass

from harness.core.details import CallDetails, MigrationDetails, PlanDetails, RaceDetails
from harness.core.records import Finding
from harness.report.explanations import explanations
from harness.report.race import REMEDIES as _FOR_RACES


@dataclass(frozen=True)
class Remedy:
    label: str
    text: str

    def __str__(self) -> str:
        return f"{self.label}: {self.text}"


def remedy(finding: Finding) -> Remedy:
    """An engine's own advice is about this very statement, so it comes before the kind's."""
    match finding.details:
        case MigrationDetails(hazard=hazard):
            return Remedy("Safer", hazard.safer)
        case RaceDetails(anomaly=anomaly):
            return Remedy("Safer", _FOR_RACES[anomaly.kind])
        case CallDetails(witness=call) if call.aspect == "a new reference":
            return Remedy("Safer", "Lock the row with SELECT ... FOR UPDATE before deleting what refers to it.")
        case CallDetails(witness=call) if call.aspect == "another writer":
            return Remedy("To do", "Write only the columns that change, or lock the row before reading it.")
        case PlanDetails(mends=[mend, *_]):
            way = f"With `{mend.change}`" if mend.change else "Written as on the base"
            return Remedy("Safer", f"{way}, it takes {mend.plan.cost:,.0f} {mend.plan.unit}.")
    return Remedy("To do", explanations()[finding.kind].remedy)
