"""What the probe asks of Django, if the project has set it up."""

from __future__ import annotations

import contextlib
import importlib
import os
import sys
from typing import Any

from .imports import Tree


def _settings() -> Any:
    settings = getattr(sys.modules.get("django.conf"), "settings", None)
    return settings if getattr(settings, "configured", False) else None


def settings_file(tree: Tree) -> str | None:
    module = sys.modules.get(os.environ.get("DJANGO_SETTINGS_MODULE", ""))
    return tree.relative(getattr(module, "__file__", None))


def asset_folders(tree: Tree) -> list[str]:
    """Those of the templates, static files and translations. Django reads them with no line of the source on the stack."""
    folders: list[Any] = []
    with contextlib.suppress(Exception):  # Without them more is locked, which is the safe mistake.
        if settings := _settings():
            apps = importlib.import_module("django.apps").apps.get_app_configs()
            names = ("templates", "jinja2", "static", "locale")
            folders += [os.path.join(app.path, name) for app in apps for name in names]
            folders += [folder for engine in settings.TEMPLATES for folder in engine.get("DIRS", ())]
            folders += [
                each[1] if isinstance(each, (list, tuple)) else each for each in settings.STATICFILES_DIRS
            ]
            folders += settings.LOCALE_PATHS
    return sorted(
        {path for folder in folders if (path := tree.relative(os.path.abspath(folder))) is not None}
    )


def shares_a_database() -> bool:
    """Whether a fork of this process would work on the same data."""
    database = sys.modules.get("django.db")
    if not (database and _settings()):
        return False
    return not all(each.vendor == "sqlite" and each.is_in_memory_db() for each in database.connections.all())


class _IsSetUp(BaseException):
    pass


def set_up_django(plan: dict[str, Any], tree: Tree) -> None:
    """No module with a model can be imported before this. The project's command is stopped before it finds a test."""
    if not plan["framework"] or plan["framework"]["name"] != "django":
        return
    from .project_command import run_command

    django: Any = importlib.import_module("django")
    setup, arguments, folder = django.setup, sys.argv[:], os.getcwd()

    def set_up_and_stop(*given: Any, **options: Any) -> None:
        setup(*given, **options)
        raise _IsSetUp

    django.setup = set_up_and_stop
    with contextlib.suppress(_IsSetUp):
        run_command(plan["framework"], tree)
    django.setup, sys.argv[:] = setup, arguments
    os.chdir(folder)
