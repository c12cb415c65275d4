"""An editing session with `dllogic lsp`, over its real transport."""

import json
import subprocess
import sys
import threading

import pytest

pytest.importorskip("pygls")

URI = "file:///work.spec"
FILE = {"textDocument": {"uri": URI}}
# The emoji is two of the protocol's UTF-16 units.
TEXT = """type Input = Tensor Real [2]\r
@network\r
net : Input -> Real\r
@property\r
p = {- 😀 -} forall x . net x > limit\r
"""


class Client:
    def __init__(self, process):
        self.process = process

    def notify(self, method, params, **identity):
        body = json.dumps({"jsonrpc": "2.0", "method": method, "params": params, **identity})
        self.process.stdin.write(f"Content-Length: {len(body)}\r\n\r\n{body}".encode())
        self.process.stdin.flush()

    def receive(self):
        lines = iter(lambda: self.process.stdout.readline().strip(), b"")
        headers = dict(line.split(b": ") for line in lines)
        return json.loads(self.process.stdout.read(int(headers[b"Content-Length"])))

    def request(self, method, params):
        self.notify(method, params, id=method)
        return self.receive()["result"]

    def at(self, method, line, character, **more):
        position = {"line": line, "character": character}
        return self.request(f"textDocument/{method}", {**FILE, "position": position, **more})

    def diagnostics(self, event, **params):
        self.notify(f"textDocument/{event}", params)
        return self.receive()["params"]["diagnostics"]


@pytest.fixture
def client():
    command = [sys.executable, "-m", "dllogic", "lsp"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        watchdog = threading.Timer(120, process.kill)
        watchdog.start()
        yield Client(process)
        watchdog.cancel()
        process.kill()


def span(line, start, end):
    return {"start": {"line": line, "character": start}, "end": {"line": line, "character": end}}


def test_a_session(client):
    client.request("initialize", {"capabilities": {}})
    document = {"uri": URI, "languageId": "spec", "version": 1, "text": TEXT}
    (error,) = client.diagnostics("didOpen", textDocument=document)
    assert (error["range"], error["severity"]) == (span(4, 32, 37), 1)
    assert "unknown name `limit`" in error["message"]

    assert "x : Tensor Real [2]" in client.at("hover", 4, 20)["contents"]["value"]
    assert "type Input = Tensor Real [2]" in client.at("hover", 2, 8)["contents"]["value"]
    assert "@network\nnet : " in client.at("hover", 4, 24)["contents"]["value"]
    assert client.at("hover", 4, 6) is None
    assert client.at("hover", 99, 0) is None

    assert client.at("definition", 4, 25) == {"uri": URI, "range": span(2, 0, 3)}
    assert client.at("definition", 4, 28) == {"uri": URI, "range": span(4, 20, 21)}
    assert client.at("definition", 0, 14) is None
    uses = client.at("references", 2, 0, context={"includeDeclaration": False})
    assert [use["range"] for use in uses] == [span(4, 24, 27)]

    change = {"range": span(4, 32, 37), "text": "0"}
    edited = {"uri": URI, "version": 2}
    assert client.diagnostics("didChange", textDocument=edited, contentChanges=[change]) == []
    assert client.diagnostics("didClose", **FILE) == []
    assert client.at("hover", 4, 20) is None
