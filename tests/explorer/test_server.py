from contextlib import closing
from http.client import HTTPConnection
from urllib.parse import urlsplit

import psutil
import pytest

import evolbrian as eb
from evolbrian.explorer.page.server import Server

UPGRADE = {
    **{"Connection": "Upgrade", "Upgrade": "websocket", "Sec-WebSocket-Version": "13"},
    "Sec-WebSocket-Key": "AAAAAAAAAAAAAAAAAAAAAA==",
}


@pytest.fixture(scope="module")
def server():
    with closing(eb.explore("bsnn-cluster", show=False)) as explorer:
        yield Server(explorer)


def status(server, path, **headers):
    with closing(HTTPConnection("127.0.0.1", server.port, timeout=30)) as connection:
        connection.request("GET", path, headers=headers)
        return connection.getresponse().status


def test_it_listens_on_loopback_alone(server):
    sockets = psutil.Process().net_connections()
    assert {item.laddr.ip for item in sockets if item.laddr.port == server.port} == {"127.0.0.1"}


def test_only_its_own_page_is_answered(server):
    script = f"/{server.secret}/static/js/bokeh.min.js"
    assert status(server, script) == 200
    assert status(server, script, Host="localhost:9", Origin="http://localhost:9") == 200
    for path in ("/", "/favicon.ico", "/guess/", "/static/js/bokeh.min.js", f"/{server.secret}x/"):
        assert status(server, path) == 403
    for path in (f"/{server.secret}/", f"/{server.secret}/ws"):
        assert status(server, path, **UPGRADE, Origin="http://other.example") == 403
        assert status(server, path, **UPGRADE, Origin="http://127.0.0.1:9") == 403
        assert status(server, path, **UPGRADE, Host="other.example") == 403
    assert status(server, f"/{server.secret}/download/nobody/view.png") == 404


def test_a_ticket_leads_to_the_page_once(server):
    ticket = urlsplit(server.ticket()).path
    assert server.secret not in ticket
    assert [status(server, ticket), status(server, ticket)] == [302, 403]


def test_a_port_in_use_is_named(server):
    with pytest.raises(eb.EvolbrianError, match=f"Cannot listen on port {server.port}"):
        eb.explore(show="browser", port=server.port)
