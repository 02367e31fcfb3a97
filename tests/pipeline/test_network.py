"""Proxies and certificates, which are read from the environment as curl and requests read them."""

import os
import socket
import ssl
from base64 import b64encode
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
import trustme
from support.samples import answered
from support.stand_in import StandIn

BUNDLES = ["REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "SSL_CERT_FILE"]


@pytest.fixture(autouse=True)
def plain_environment(monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy") or name in BUNDLES]:
        monkeypatch.delenv(name)


@pytest.fixture
def proxy(monkeypatch):
    """A proxy that answers by itself. Loopback is treated as any other host, so that it is proxied."""
    monkeypatch.setattr("ragtide.calls.network.LOOPBACK", ())
    with closing(StandIn()) as stand_in:
        yield stand_in


@pytest.fixture
def private(project):
    """A server whose certificate was signed by the authority in ca.pem."""
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    project.file("ca.pem", authority.cert_pem.bytes())
    with closing(StandIn(tls=context)) as stand_in:
        yield stand_in


def judged_by(project, judge, status=0, **environment):
    project.write(answered(1), ["correctness"], judge=judge.section())
    return project.cli("run", project.suite, "--direct", env=environment, status=status)


@pytest.mark.parametrize(("variable", "scheme"), [("http_proxy", ""), ("ALL_PROXY", "http://")])
def test_calls_go_through_the_proxy(project, server, proxy, variable, scheme):
    judged_by(project, server, **{variable: f"{scheme}me:secret@127.0.0.1:{proxy.port}"})
    (request,) = proxy.requests
    assert request.headers["Host"] == f"127.0.0.1:{server.port}"
    assert request.headers["Proxy-Authorization"] == f"Basic {b64encode(b'me:secret').decode()}"
    assert not server.requests


@pytest.mark.parametrize("exempt", ["127.0.0.1", "127.0.0.0/8"])
def test_no_proxy_takes_hosts_and_networks(project, server, proxy, exempt):
    judged_by(project, server, ALL_PROXY=proxy.url, no_proxy=exempt)
    assert (len(server.requests), len(proxy.requests)) == (1, 0)


def test_a_socks_proxy_is_refused_unless_the_scheme_has_its_own(project, server, proxy):
    socks = f"socks5://me:secret@127.0.0.1:{proxy.port}"
    said = judged_by(project, server, status=2, ALL_PROXY=socks)
    assert "all_proxy: expected an HTTP proxy" in said
    assert "secret" not in said
    judged_by(project, server, ALL_PROXY=socks, http_proxy=f"127.0.0.1:{proxy.port}")
    assert (len(server.requests), len(proxy.requests)) == (0, 1)


def test_a_proxy_that_refuses_the_password_is_named(project, private, proxy):
    def refuse():
        with listener.accept()[0] as connection:
            connection.recv(4096)
            connection.sendall(b"HTTP/1.1 407 Proxy Authentication Required\r\nContent-Length: 0\r\n\r\n")

    with socket.create_server(("127.0.0.1", 0)) as listener, ThreadPoolExecutor(1) as thread:
        listener.settimeout(60)
        thread.submit(refuse)
        said = judged_by(project, private, 3, https_proxy=f"me:secret@127.0.0.1:{listener.getsockname()[1]}")
    assert "the proxy refuses (HTTP 407)" in said
    assert "secret" not in said


@pytest.mark.parametrize("variable", BUNDLES)
def test_a_bundle_makes_a_private_authority_trusted(project, private, variable):
    judged_by(project, private, **{variable: str(project.folder / "ca.pem")})
    assert len(private.requests) == 1


def test_an_untrusted_certificate_and_an_unreadable_bundle_are_named(project, private):
    said = judged_by(project, private, status=3)
    assert "the certificate of 127.0.0.1 is not trusted: unable to get local issuer" in said
    assert "Start the server" not in said
    said = judged_by(project, private, status=2, CURL_CA_BUNDLE="absent.pem")
    assert "CURL_CA_BUNDLE: no certificates can be read from absent.pem" in said
    assert not private.requests


def test_a_webhook_trusts_the_bundle_too(project, private):
    rows = answered(2, answer="Wrong.")
    project.write(rows, ["exact_match"], gate={"min": {"exact_match": 1}}, notify={"webhook": private.url})
    project.cli("run", project.suite, "--direct", env={"REQUESTS_CA_BUNDLE": "ca.pem"}, status=1)
    assert [request.body["verdict"] for request in private.requests] == ["fail"]
