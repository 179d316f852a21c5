"""At locking: choose the checker environment and take its identity."""

from msgspec.structs import replace

from ohx.config.settings import Reader
from ohx.config.text import parse_ini, parse_toml, table
from ohx.environment.distributions import irregular_files
from ohx.environment.identity import manifest
from ohx.environment.interpreter import chosen_interpreter, own_interpreter
from ohx.environment.survey import Project, Survey, survey
from ohx.gate.site import Site
from ohx.model.codec import encode
from ohx.model.paths import join
from ohx.model.settings import Settings
from ohx.model.tree import Revision
from ohx.sandbox.interface import Sandbox


def identify(
    site: Site, revision: Revision, folder: str, settings: Settings, read: Reader, sandbox: Sandbox
) -> Survey:
    top = site.repository.top
    interpreter = chosen_interpreter(settings, top / folder, top) or own_interpreter()
    project = Project(top, folder, _project_name(read, folder), revision.files.keys(), settings.import_paths)
    found = survey(interpreter, project, sandbox)
    environment = found.environment
    digests = manifest(environment, site.store.cache("stat"))
    irregular = [
        file
        for label, path in environment.parts.items()
        if label.startswith("site")
        for file in irregular_files(path, label, digests, environment.own_packages)
    ]
    environment = replace(
        environment, manifest=site.store.put(encode(digests)), irregular=tuple(irregular[:100])
    )
    return replace(found, environment=environment)


def _project_name(read: Reader, folder: str) -> str | None:
    tables = []
    if content := read(path := join(folder, "pyproject.toml")):
        document = parse_toml(path, content)
        tables += [table(document, "project"), table(document, "tool", "poetry")]
    if content := read(path := join(folder, "setup.cfg")):
        tables.append(table(parse_ini(path, content), "metadata"))
    return next((str(found["name"]) for found in tables if found and "name" in found), None)
