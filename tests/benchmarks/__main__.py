"""`python -m tests.benchmarks [NAME]...` prints each figure beside its target, and exits with 1 if one is missed."""

import sys
from importlib import import_module

# Each function yields (what, figure, relation, target). A figure that has no target has the relation None.
BENCHMARKS = {
    "generate": "generating",
    "seeds": "generating",
    **dict.fromkeys(("thread_cost", "thread_service", "reference_speed"), "thread_costs"),
    **dict.fromkeys(("thread_seeds", "reference_arms", "reference_memories"), "thread_arms"),
    **dict.fromkeys(("locomo", "locomo_memories", "locomo_http"), "locomo"),
    **dict.fromkeys(("run_disk", "setting_up"), "disk"),
    **dict.fromkeys(("long_pages", "experiment_page", "arrivals"), "pages"),
    "everything": "everything",
    **dict.fromkeys(("searches", "plain_memories"), "searching"),
    **dict.fromkeys(("background", "reworded", "rewording_cost"), "natural_text"),
    "phone_study": "phone",
    "long_suite": "long_suite",
    "pooled_coverage": "coverage",
    "coverage": "coverage",
    **dict.fromkeys(("ranks", "regressions"), "ranking"),
    "agreement": "agreement",
    **dict.fromkeys(("peer", "crowded"), "peer"),
    "volume": "volume",
    "slow_clients": "holding_up",
    "long_writes": "holding_up",
    **dict.fromkeys(("run_speed", "run_long", "run_served", "run_growth", "run_limited", "http_memory"), "running"),
    **dict.fromkeys(("scoring", "corpora", "workers", "embedded"), "work"),
}
RELATIONS = {
    "<=": lambda figure, most: figure <= most,
    ">=": lambda figure, least: figure >= least,
    "in": lambda figure, bounds: bounds[0] <= figure <= bounds[1],
    None: lambda figure, target: True,
}


def main(names):
    if unknown := set(names) - BENCHMARKS.keys():
        sys.exit(f"There is no benchmark {unknown.pop()}. They are: {', '.join(BENCHMARKS)}.")
    missed = 0
    for name in names or BENCHMARKS:
        for what, figure, relation, target in getattr(import_module(f"tests.benchmarks.{BENCHMARKS[name]}"), name)():
            met = RELATIONS[relation](figure, target)
            missed += not met
            verdict = f"{relation} {target}  {'met' if met else 'MISSED'}" if relation else ""
            sys.stdout.write(f"{name:<14} {what:<64} {figure:>10.4g}  {verdict}\n")
            sys.stdout.flush()
    sys.exit(bool(missed))


main(sys.argv[1:])
