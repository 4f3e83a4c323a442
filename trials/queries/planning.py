from trials.core.errors import InputError, quoted
from trials.core.studies.planner import ASSUMED_GAIN, Plan, plan_study
from trials.core.studies.protocol import StudyProtocol, fitted_to
from trials.core.studies.schedule import Entry
from trials.errors import NotFoundError
from trials.models import Corpus, CorpusVersion, Study, User
from trials.queries import arms, checks, corpora
from trials.queries.jobs import Progress, unfinished


def usable_corpus(person: User, name: str) -> Corpus:
    corpus = corpora.named(corpora.visible(person), name)
    if corpus.retired_at is not None:
        raise InputError(f"The corpus {quoted(name)} is retired. Choose another.")
    return corpus


def plan(person: User, protocol: StudyProtocol, gain: float = ASSUMED_GAIN) -> tuple[Corpus, Plan]:
    """Raises `InputError` for a design that cannot work."""
    corpus = usable_corpus(person, protocol.corpus)
    arms.require_known(protocol.arms, corpus.current)
    result = plan_version(protocol, corpus.current, gain)
    state = checks.state_of(person, corpus.name)
    if state.result is None or state.result.stale:
        result.warnings.append(
            "The corpus's checks are still running. Any history that they find unscorable drops out."
        )
    elif not state.passed:
        result.warnings.append("The corpus fails preflight. See its checks before you lock.")
    return corpus, result


def plan_version(protocol: StudyProtocol, version: CorpusVersion, gain: float) -> Plan:
    """The figures do not depend on which side of a pair is which, so no key is read for them."""
    rows = version.histories.exclude(scorable=False).values_list("name", "family", "pair", "kind")
    entries = []
    pairs_met = set[str]()
    for index, (name, family, pair, kind) in enumerate(rows):
        entries.append(Entry(name, family, pair or None, kind or None, pair in pairs_met if pair else bool(index % 2)))
        pairs_met.add(pair)
    return plan_study(fitted_to(version.style, protocol), entries, version.status, gain, arms.own_words(protocol.arms))


def plan_or_reason(person: User, study: Study, gain: float = ASSUMED_GAIN) -> Plan | str:
    """The corpus may have changed, or a grant ended, since the protocol was saved."""
    try:
        if study.status != Study.Status.DESIGN and study.version is not None:
            return plan_version(study.protocol, study.version, gain)
        return plan(person, study.protocol, gain)[1]
    except (InputError, NotFoundError) as error:
        return str(error)


def lock_subject(study: Study) -> str:
    return f"lock:{study.pk}"


def lock_progress(study: Study) -> Progress | None:
    """None unless a lock is under way, or its job has failed."""
    return unfinished(lock_subject(study)) if study.status == Study.Status.DESIGN and study.version_id else None
