"""How commands are told of an arm: NAME, NAME=URL or NAME=FILE."""

from trials.adapters.memories import sources
from trials.core.errors import InputError, Notify
from trials.core.memory.arm import Arm
from trials.core.memory.built_in import check_new_name
from trials.core.memory.prebuilt import PrebuiltArm
from trials.core.runs.settings import Service, address_faults
from trials.core.tasks.revision.corpus import Corpus
from trials.core.tasks.revision.files.packets import parse_packets
from trials.management.base import read_input, use_database
from trials.services.corpora.arms import make_arms

ARM_HELP = (
    "an installed or registered arm's NAME, hindsight=URL, NAME=URL for the HTTP contract, or NAME=FILE of packets"
)


def split(argument: str) -> tuple[str, str]:
    """The name, and the address or path if there is one. A bare address or file gets a name."""
    name, _, source = argument.partition("=")
    return (name, source) if source or not any(sign in name for sign in "/.") else ("outside", argument)


def is_address(source: str) -> bool:
    return "://" in source


def arm_argument(argument: str, corpus: Corpus, api_key_env: str | None, notify: Notify) -> Arm:
    name, source = split(argument)
    if not source:
        if name not in (makers := sources.local_makers()):
            use_database()  # It may have been registered.
            return make_arms([name])[0]
        return sources.make(name, makers)
    check_new_name(name)
    if not is_address(source):
        histories = {history.id: history.public for history in corpus.histories}
        packets = parse_packets(read_input(source), histories, notify)
        return PrebuiltArm(name, "file", packets.get)
    if faults := list(address_faults(source, api_key_env)):
        raise InputError(f"{name} cannot be used.", faults)
    return sources.on_server(name, Service(base_url=source, api_key_env=api_key_env), name == "hindsight")
