"""What a protocol comes to on a corpus as it is stored."""

from trials.core.errors import InputError
from trials.core.studies.planner import Plan, plan_study
from trials.core.studies.protocol import StudyProtocol, fitted_to
from trials.core.studies.schedule import Entry
from trials.core.tasks.revision.metrics import TARGET_ERRORS
from trials.errors import NotFoundError
from trials.models import Corpus, CorpusVersion, Study, User
from trials.queries import arms, checks, planning
from trials.services.keys import sealed


def plan(person: User, protocol: StudyProtocol) -> tuple[Corpus, Plan]:
    """Raises `InputError` for a design that cannot work."""
    corpus = planning.usable_corpus(person, protocol.corpus)
    arms.require_known(protocol.arms, corpus.current)
    result = _plan_version(protocol, corpus.current)
    state = checks.state_of(person, corpus.name)
    if state.result is None or state.result.stale:
        result.warnings.append(
            "The corpus's checks are still running. Any history that they find unscorable drops out."
        )
    elif not state.passed:
        result.warnings.append("The corpus fails preflight. See its checks before you lock.")
    return corpus, result


def plan_or_reason(person: User, study: Study, protocol: StudyProtocol) -> Plan | str:
    """The corpus may have changed, or a grant ended, since the protocol was saved."""
    try:
        if study.status != Study.Status.DESIGN and study.version is not None:
            return _plan_version(protocol, study.version)
        return plan(person, protocol)[1]
    except (InputError, NotFoundError) as error:
        return str(error)


def _plan_version(protocol: StudyProtocol, version: CorpusVersion) -> Plan:
    """Only a gate on an error rate depends on which side of a pair is which, so no key is read for any other plan."""
    actions = sealed.target_actions(version) if any(gate.metric in TARGET_ERRORS for gate in protocol.gates) else {}
    rows = version.histories.exclude(scorable=False).values_list("name", "family", "pair", "kind")
    entries = []
    pairs_met = set[str]()
    for index, (name, family, pair, kind) in enumerate(rows):
        assumed_side = pair in pairs_met if pair else bool(index % 2)
        changes = actions[name] != "RETAIN" if actions else assumed_side
        entries.append(Entry(name, family, pair or None, kind or None, changes))
        pairs_met.add(pair)
    own_words = arms.own_words(protocol.arms)
    return plan_study(fitted_to(version.style, protocol), entries, version.status, own_words, actions)
