"""Keys that have no telling field name."""

import pytest

from tests.importers.test_har import BEARER, entry, har

KEY = "xK9mQ2vR7pL4nW8zB3cT5yHd"
UUID = "1af45068-f0f9-40b8-a2cd-fb93a0e43ee0"


@pytest.mark.parametrize(
    ("path", "key"),
    [
        (f"/hooks/T01/{KEY}", KEY),
        (f"/bot123456:{KEY}/getMe", KEY),
        (f"/feeds/{KEY}.xml", KEY),
        ("/v3/9f2c41d07be35a689f2c41d07be35a68", "9f2c41d07be35a68"),
        (f"/feed?k={KEY}", KEY),
        (f"/invite/{UUID}", UUID),
        ("/password-reset/abcde12345", "abcde12345"),
    ],
)
def test_a_key_that_is_only_in_a_url_is_not_written(imported, path, key):
    imported(har(entry(f"GET {path}", got={}, headers=BEARER)))
    assert key not in imported.text


@pytest.mark.parametrize(
    "path",
    [
        f"/notes/{UUID}",
        "/posts/my-first-post-of-2026-12-25",
        "/rpc/getUserByIdAndOrgIdV",
        "/token/refresh",
        "/key/12345678",
    ],
)
def test_words_and_ids_stay(imported, path):
    assert imported(har(entry(f"GET {path}", got={}, headers=BEARER)))["R1"]["http"]["path"] == path


def test_a_random_id_is_captured_or_kept_and_always_denied_to_others(imported):
    made, read = entry("POST /notes", {}, {"id": KEY}, headers=BEARER), entry(f"GET /notes/{KEY}", headers=BEARER)
    assert "secret" not in imported(har(made, read))["R1"]["capture"]["note_id"]
    assert "other" in imported(har(read))["R1"]["denied"]
    assert KEY in imported(har(entry(f"GET /notes/{KEY}", got={"id": KEY}, headers=BEARER)))["R1"]["http"]["path"]


def test_a_value_goes_by_the_name_beside_it(imported):
    settings = [{"name": "API_KEY", "value": "hunter-two"}, {"Key": "db_password", "Value": "tiger"}]
    imported(har(entry("POST /env", {"vars": [*settings, {"name": "MODE", "value": "quick"}]}, headers=BEARER)))
    assert "hunter-two" not in imported.text and "tiger" not in imported.text and "quick" in imported.text


@pytest.mark.parametrize(
    ("route", "sent"),
    [
        ("POST /settings", [("name", "DEPLOY_TOKEN"), ("data", "hunter-two")]),
        ("PUT /actions/secrets/DEPLOY", {"data": "hunter-two"}),
    ],
)
def test_a_secret_that_is_being_stored_is_not_written(imported, route, sent):
    imported(har(entry(route, sent, headers=BEARER)))
    assert "hunter-two" not in imported.text
