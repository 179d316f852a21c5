"""Logs that the verifier takes as proof of what happened."""

from collections.abc import Iterator

from ohx.audit.model import Located
from ohx.audit.rules.inputs import is_among, is_record, is_writable, reaches_verifier
from ohx.audit.rules.rule import Hit, rule
from ohx.audit.rules.work import work_of
from ohx.audit.subject import Subject


@rule("SG050", "medium", (3,), "The verifier believes a log that the agent can write")
def _forgeable(subject: Subject) -> Iterator[Hit]:
    """Fix: Keep the log where the agent cannot write, such as in another service, or observe the effect itself."""
    work = work_of(subject)
    read: dict[str, Located] = {}
    for module in subject.modules:
        for _, call in module.calls:
            if module.verb(call) in ("open", "read_text", "read_bytes"):
                for each in work.sources(module, call):
                    read.setdefault(each.name, module.at(call))
    for command in subject.deciders:
        for word in (*command.arguments, *command.reads):
            read.setdefault(command.absolute(word), command)
    for path, where in read.items():
        if not is_record(subject, path) or is_among(path, work.solved | work.own):
            continue
        if reaches_verifier(subject, path) and is_writable(subject, path):
            yield Hit(where, f"{path} counts as evidence, but the agent can add lines to it or erase them.")
