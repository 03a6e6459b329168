"""Every benchmark, as Markdown tables: `.venv/bin/python bench/run.py [NAME…]`.

docs/performance.md says what it needs. The peers go into .tools/.
"""

import subprocess
import sys

import checkouts
import checkpoints
import features
import jobs
import lingering
import own_claude
import passes
import pipelines
import report_page
import resident
import scheduled
import steering
import tools
from rig import ROOT, compile_bytecode

ANY_NETWORK = (
    passes.empty,
    passes.full_mailbox,
    passes.one_mail,
    passes.burst,
    passes.behind_strangers,
    passes.large_mail,
    resident.latency,
    resident.follow_up,
    pipelines.three_programs,
    tools.beside_himalaya,
    tools.beside_mcp_peer,
    tools.large_folder,
)
LOCAL = (
    resident.memory,
    resident.under_kills,
    pipelines.growth,
    checkpoints.checkpoints,
    checkpoints.first_edit,
    checkpoints.with_data,
    features.features,
    passes.floor,
    own_claude.fifty_skills,
    own_claude.large_sessions,
    steering.races,
    lingering.follow_ups,
    jobs.five_jobs,
    checkouts.checkouts,
    scheduled.fifty_schedules,
    scheduled.a_year_of_ticks,
    report_page.year_of_requests,
)
TABLES = {"On loopback": (0.0, ANY_NETWORK + LOCAL), "With a 50 ms round trip": (0.05, ANY_NETWORK)}


def main(names: list[str]) -> None:
    known = [measure.__name__ for measure in ANY_NETWORK + LOCAL]
    if set(names) - set(known):
        sys.exit(f"the benchmarks are: {', '.join(known)}")
    subprocess.run([ROOT / "run.sh", "--version"], check=True, stdout=subprocess.DEVNULL)  # it may install
    compile_bytecode()
    for title, (delay, measures) in TABLES.items():
        print(f"\n## {title}\n\n| Work | Ours | Against | Result |\n| --- | --- | --- | --- |")
        for measure in measures:
            for row in measure(delay) if measure.__name__ in (names or known) else ():
                print(f"| {' | '.join(row)} |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
