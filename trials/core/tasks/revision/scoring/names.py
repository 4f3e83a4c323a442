"""What pages call the metrics, the failures, the causes and the kinds of pair. Files keep their identifiers."""

# Each is a plural or a mass noun, so that it can stand in a sentence as well as over a column.
METRIC_NAMES = {
    "primary": "Fully right answers",
    "target": "Fully right targets",
    "control": "Fully right controls",
    "action_only": "Right actions",
    "support_in_packet": "Packets with the proof",
    "evidence_share": "Evidence kept",
    "claimed_share": "Evidence claimed",
    "pair_correct": "Pairs with right actions",
    "missed_revision": "Missed changes",
    "false_revision": "Needless changes",
    "false_commitment": "Missed deferrals",
    "needless_deferral": "Needless deferrals",
    "control_damage": "Wrong controls",
}
FAILURE_NAMES = {
    "action": "Wrong action",
    "option": "Wrong option",
    "premises": "Wrong decisive premises",
    "unresolved": "Wrong unresolved premises",
    "support_set": "Citation not accepted",
    "not_in_packet": "Cited what was not shown",
    "format": "Malformed answer",
}
CAUSE_NAMES = {
    "retrieval": "Memory lacked it",
    "misapplied": "Policy misapplied",
    "miscited": "Right but miscited",
    "rewriting": "Lost in rewording",
    "reader": "Reader failed",
    "unattributed": "Cause unknown",
    "format": "Malformed answer",
    "withheld": "Withheld",
    "refused": "Refused",
    "error": "Call failed",
    "no_answer": "No usable answer",
}
KIND_NAMES = {"cc": "Changed constraint", "we": "Withdrawn evidence", "se": "Scoped exception", "vt": "Update's timing"}
BASELINE_NAMES = {"always_retain": "Always keep", "always_revise": "Always change", "always_defer": "Always defer"}
