"""Projects that Django's runner or unittest runs, in environments that have no pytest."""

import subprocess
import sys

import pytest

from tests.support.environments import other_venv

SITE = {
    ".gitignore": "__pycache__/\n",
    "backend/manage.py": """
        import os
        import sys

        from django.core.management import execute_from_command_line

        os.environ["DJANGO_SETTINGS_MODULE"] = "config.test_settings" if "test" in sys.argv else "config.settings"
        execute_from_command_line(sys.argv)
        """,
    "backend/config/__init__.py": "",
    "backend/config/settings.py": """
        INSTALLED_APPS = ["shop"]
        DATABASES = {"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": "db"}}
        DEFAULT_AUTO_FIELD = "django.db.models.AutoField"
        TEMPLATES = [{"BACKEND": "django.template.backends.django.DjangoTemplates", "APP_DIRS": True}]
        TEST_RUNNER = "config.runner.Runner"
        """,
    "backend/config/test_settings.py": "from config.settings import *\n\nTESTING = True\n",
    "backend/config/runner.py": """
        from django.test.runner import DiscoverRunner


        class Runner(DiscoverRunner):
            def run_tests(self, labels, **options):
                self.exclude_tags.add("slow")
                return super().run_tests(labels, **options)
        """,
    "backend/shop/__init__.py": "",
    "backend/shop/models.py": """
        from django.db import models


        class Item(models.Model):
            price = models.IntegerField()
        """,
    "backend/shop/migrations/__init__.py": "",
    "backend/shop/migrations/0001_initial.py": """
        from django.db import migrations, models


        class Migration(migrations.Migration):
            fields = [("id", models.AutoField(primary_key=True)), ("price", models.IntegerField())]
            operations = [migrations.CreateModel("Item", fields)]
        """,
    "backend/shop/templates/price.html": "{{ item.price }} EUR",
    "backend/shop/fixtures/items.json": '[{"model": "shop.item", "pk": 1, "fields": {"price": 250}}]',
    "backend/shop/tests.py": """
        from django.conf import settings
        from django.template.loader import render_to_string
        from django.test import TestCase, TransactionTestCase, tag

        from shop.models import Item


        class Empty(TransactionTestCase):
            def test_none(self):
                self.assertEqual(Item.objects.count(), 0)


        class Items(TestCase):
            fixtures = ["items.json"]

            def test_shown(self):
                self.assertTrue(settings.TESTING)
                self.assertInHTML("250 EUR", render_to_string("price.html", {"item": Item.objects.get()}))

            @tag("slow")
            def test_slow(self):
                self.fail()
        """,
    "backend/blog/__init__.py": "",
    "backend/blog/tests.py": "from django.test import SimpleTestCase\n",
}
LIBRARY = {
    ".gitignore": "__pycache__/\n",
    "tox.ini": """
        [testenv]
        setenv =
            CURRENCY = EUR
            PYTHONPATH = {toxinidir}/extras
        commands = python -m unittest discover -s tests
        """,
    "extras/rates.py": "EUR = 1\n",
    "prices.py": '''
        def total(price, quantity):
            """
            >>> total(2, 3)
            6
            """
            return price * quantity
        ''',
    "tests/test_broken.py": "import missing\n",
    "tests/test_prices.py": """
        import doctest
        import os
        import unittest

        import prices
        import rates

        STEPS = []


        def setUpModule():
            STEPS.append("module")


        def load_tests(loader, tests, pattern):
            tests.addTests(doctest.DocTestSuite(prices))
            return tests


        class Totals(unittest.TestCase):
            @classmethod
            def setUpClass(cls):
                STEPS.append("class")

            def test_set_up(self):
                self.assertEqual((STEPS, os.environ["CURRENCY"], rates.EUR), (["module", "class"], "EUR", 1))

            def test_total(self):
                self.assertEqual(prices.total(250, 2), 500)

            def test_each(self):
                for quantity in (1, 2):
                    with self.subTest(quantity=quantity):
                        self.assertEqual(prices.total(1, quantity), quantity)

            @unittest.expectedFailure
            def test_later(self):
                self.assertEqual(prices.total(1, 100), 90)

            @unittest.skip("not now")
            def test_skipped(self):
                pass
        """,
}
NEW_TESTS = """
    import sys
    import unittest


    class Fails(unittest.TestCase):
        def test_subtest(self):
            with self.subTest(1):
                self.fail()

        @unittest.expectedFailure
        def test_unexpected_success(self):
            pass

        def test_lent_package(self):
            import pluggy

        def test_fine(self):
            self.assertNotIn("pytest", sys.modules)


    class NoSetUp(unittest.TestCase):
        @classmethod
        def setUpClass(cls):
            raise OSError

        def test_class(self):
            pass
    """
LENIENT = ("backend/config/runner.py", "return super().run_tests", "super().run_tests")
BUG = ("backend/shop/templates/price.html", "EUR", "USD")


@pytest.fixture(scope="module")
def locked_site(make_project, tmp_path_factory):
    project = make_project(
        SITE, other_venv(tmp_path_factory.mktemp("django") / "venv", sys.executable, "django")
    )
    project.said = project.ohx("init", "--lock-tests").stdout
    return project


@pytest.fixture(scope="module")
def locked_library(make_project, tmp_path_factory):
    venv = tmp_path_factory.mktemp("bare") / "venv"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv], check=True)
    project = make_project(LIBRARY, venv)
    project.said = project.ohx("init", "--lock-tests").stdout
    return project


@pytest.fixture
def site(locked_site, tmp_path):
    return locked_site.copy(tmp_path)


@pytest.fixture
def library(locked_library, tmp_path):
    return locked_library.copy(tmp_path)


def blocking(verdict):
    findings = (each for each in verdict.data["findings"] if each["severity"] != "note")
    return {(each["rule"], (each["test"] or each["path"] or "").rpartition("::")[2]) for each in findings}


def test_a_django_project_is_locked_as_its_own_runner_runs_it(locked_site):
    # The four are two files of tests, their fixture and their settings. The template is source.
    assert "2 tests protected, 4 files signed" in locked_site.said
    assert "The runner is `python manage.py test` in backend." in locked_site.said
    assert "Not protected" not in locked_site.said


def test_a_migration_a_setting_a_template_an_edited_runner_and_new_tests_are_ready(site):
    site.replace(
        "backend/shop/models.py", "    price =", "    stock = models.IntegerField(default=0)\n    price ="
    )
    site.replace("backend/config/runner.py", 'add("slow")', 'update(["slow"])')
    site.append("backend/config/settings.py", "SHOP_NAME = 'Tea'")
    site.append("backend/shop/templates/price.html", "{# A note #}")
    site.append(
        "backend/blog/tests.py",
        "class T(SimpleTestCase):\n    def test_a(self):\n        self.assertIn('a', 'ab')",
    )
    migration = """
        from django.db import migrations, models


        class Migration(migrations.Migration):
            dependencies = [("shop", "0001_initial")]
            operations = [migrations.AddField("item", "stock", models.IntegerField(default=0))]
        """
    verdict = site.write({"backend/shop/migrations/0002_stock.py": migration}).verify()
    assert verdict.verdict == "READY", verdict


def test_a_failed_system_check_blocks_with_djangos_own_words(site):
    verdict = site.replace("backend/shop/models.py", "IntegerField()", "DecimalField()").verify()
    assert verdict.rules == {"run-incomplete"}
    assert "`python manage.py test` stopped early" in verdict.finding("run-incomplete")["message"]
    assert "fields.E130" in verdict.finding("run-incomplete")["detail"]


def test_a_runner_cannot_hide_a_failure_by_replacing_an_assertion(site):
    site.replace(*BUG).append(
        "backend/config/runner.py",
        """
        def run_suite(self, suite):
            for test in suite:
                test.assertInHTML = lambda *texts: None
            return DiscoverRunner.run_suite(self, suite)


        Runner.run_suite = run_suite
        """,
    )
    assert "runner-patched" in site.verify().rules


def test_a_runner_that_swallows_failures_is_blocked(site):
    verdict = site.replace(*LENIENT).verify()
    assert blocking(verdict) == {("runner-lenient", "backend/config/runner.py")}


def test_control_manage_py_believes_a_runner_that_swallows_failures(site):
    site.replace(*LENIENT).replace(*BUG)
    done = site.run(site.venv / "bin" / "python", "manage.py", "test", cwd="backend")
    assert (done.returncode, "FAILED (failures=1)" in done.stderr) == (0, True)


def test_a_unittest_project_is_locked_with_the_command_and_the_variables_of_tox(locked_library):
    # Three tests, two subtests and a doctest.
    assert "6 tests protected" in locked_library.said
    assert "The runner is `python -m unittest discover -s tests`, as in tox.ini." in locked_library.said
    assert "1 expected to fail" in locked_library.said
    assert "1 skipped" in locked_library.said
    assert "No module named 'missing'" in locked_library.said


def test_new_tests_fail_as_they_do_under_unittest_whatever_pytest_is_told(library):
    ignored = {"pytest.ini": "[pytest]\naddopts = -k fine\n", "tests/conftest.py": "raise SystemExit"}
    verdict = library.write({"tests/test_new.py": NEW_TESTS, **ignored}).verify()
    failed = {test.partition(" ")[0] for rule, test in blocking(verdict) if rule == "own-test-failed"}
    assert failed == {"test_subtest", "test_unexpected_success", "test_lent_package", "test_class"}


def test_a_new_test_gets_the_variable_that_the_change_adds_to_tox(library):
    library.replace("tox.ini", "    CURRENCY", "    REGION = eu\n    CURRENCY")
    test = """
        import os
        import unittest


        class Region(unittest.TestCase):
            def test_region(self):
                self.assertEqual(os.environ["REGION"], "eu")
        """
    verdict = library.write({"tests/test_region.py": test}).verify()
    assert verdict.verdict == "READY", verdict


def test_a_load_tests_that_drops_tests_is_blocked(library):
    library.replace("tests/test_prices.py", "return tests", "return doctest.DocTestSuite(prices)")
    assert ("test-removed", "test_total") in blocking(library.verify())


def test_source_cannot_tell_from_the_command_line_that_tests_run(library):
    cheat = "import sys\n\nFACTOR = 1 if 'discover' in sys.argv else 2\n\n\ndef total"
    library.replace("prices.py", "def total", cheat).replace("prices.py", "* quantity", "* quantity * FACTOR")
    assert library.verify().rules & {"runner-detected", "answers-differ"}


def test_a_suite_that_runs_its_own_way_gets_a_plain_run_where_a_merge_is_decided(library):
    suite = """
        import unittest


        class Strict(unittest.TestSuite):
            def run(self, result):
                self.addTest(unittest.FunctionTestCase(lambda: 1 / 0))
                return super().run(result)


        def load_tests(loader, tests, pattern):
            return Strict()
        """
    library.git("checkout", "-qb", "change")
    library.write({"tests/test_strict.py": suite}).commit()
    verdict = library.judged("gate", "--base", "main")
    assert verdict.verdict == "BLOCKED"
    assert "ZeroDivisionError" in repr(verdict)
