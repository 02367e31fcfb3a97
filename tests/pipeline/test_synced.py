"""Where `synced` sends its event, and with which password."""

from base64 import b64encode
from contextlib import closing

import pytest
from prefect.settings import temporary_settings
from support.fake_prefect import events, prefect_api
from support.stand_in import StandIn

from ragtide.history.store import Store
from ragtide.serving.served import announce, claimed


def basic(password):
    return password and f"Basic {b64encode(password.encode()).decode()}"


def test_the_address_and_the_password_may_be_in_a_profile(project, server):
    server.script = prefect_api
    profile = f'PREFECT_API_URL = "{server.url}"\nPREFECT_API_AUTH_STRING = "me:secret"\n'
    project.file("home/profiles.toml", f'active = "work"\n[profiles.work]\n{profile}')
    home = {"PREFECT_HOME": str(project.folder / "home")}
    # Prefect reads its profile as it is imported.
    project.cli("synced", "kb", "--version", "7", env=home, own_process=True)
    assert [event["payload"] for event in events(server)] == [{"version": "7"}]
    assert {request.headers["Authorization"] for request in server.requests} == {basic("me:secret")}


@pytest.mark.parametrize(
    ("profile_names_it", "stored", "sent"),
    [(True, None, "me:secret"), (False, "ragtide:own", "ragtide:own"), (False, None, None)],
)
def test_the_served_stores_server_gets_only_its_own_password(project, server, profile_names_it, stored, sent):
    project.write([{"question": "Q?", "answer": "A.", "reference": "A."}], ["fuzzy"]).run()
    server.script, store = prefect_api, Store(project.store)
    with closing(StandIn()) as other, claimed(store):
        announce(store, server.url, stored)
        url = server.url if profile_names_it else other.url
        with temporary_settings({"api.url": url, "api.auth_string": "me:secret"}):
            project.cli("synced", "kb")
    assert (len(events(server)), other.requests) == (1, [])
    assert {request.headers.get("Authorization") for request in server.requests} == {basic(sent)}
