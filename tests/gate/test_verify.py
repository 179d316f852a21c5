from tests.support.project import BUG, HARMLESS, SHOP


def test_a_harmless_edit_is_ready(shop):
    result = shop.replace(*HARMLESS).verify()
    assert result.verdict == "READY"
    assert result.data["commit"] is None
    assert result.data["tests"]["passed"] == 2


def test_a_bug_names_its_test_and_error(make_project):
    project = make_project(SHOP)
    project.lock()
    finding = project.replace(*BUG).verify().finding("test-failed")
    assert (finding["path"], finding["line"]) == ("tests/test_prices.py", 9)
    assert "3000 == 2700" in finding["detail"]
    assert not finding["approvable"]
