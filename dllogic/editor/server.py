"""The language server: diagnostics, types on hover, definitions and references."""

import re
from bisect import bisect_right

from lsprotocol import types as lsp
from pygls.lsp.server import LanguageServer

from dllogic.editor.document import Document
from dllogic.source import Span
from dllogic.typecheck.symbols import Use

_SEVERITIES = {"error": lsp.DiagnosticSeverity.Error, "warning": lsp.DiagnosticSeverity.Warning}


class _Open:
    """An open document, with the translation between offsets and the client's positions."""

    def __init__(self, server: LanguageServer, uri: str) -> None:
        opened = server.workspace.get_text_document(uri)
        self.uri, self._codec, self._text = uri, opened.position_codec, opened.source
        self._starts = [0, *(match.end() for match in re.finditer(r"\r\n?|\n", self._text))]
        ends = [*self._starts[1:], len(self._text)]
        self._lines = [self._text[a:b] for a, b in zip(self._starts, ends, strict=True)]
        self.document = Document(uri, self._text)

    def use_at(self, position: lsp.Position) -> Use | None:
        if position.line >= len(self._lines):
            return None
        found = self._codec.position_from_client_units(self._lines, position)
        return self.document.use_at(self._starts[found.line] + found.character)

    def range(self, span: Span) -> lsp.Range:
        return lsp.Range(self._position(span.start), self._position(span.end))

    def _position(self, offset: int) -> lsp.Position:
        line = bisect_right(self._starts, offset) - 1
        before = self._text[self._starts[line] : offset]
        return lsp.Position(line, self._codec.client_num_units(before))


def create_server() -> LanguageServer:
    server = LanguageServer("dllogic", version="")
    documents: dict[str, _Open] = {}

    def publish(uri: str, diagnostics: list[lsp.Diagnostic]) -> None:
        server.text_document_publish_diagnostics(lsp.PublishDiagnosticsParams(uri, diagnostics))

    @server.feature(lsp.TEXT_DOCUMENT_DID_OPEN)
    @server.feature(lsp.TEXT_DOCUMENT_DID_CHANGE)
    def refresh(params: lsp.DidOpenTextDocumentParams | lsp.DidChangeTextDocumentParams) -> None:
        uri = params.text_document.uri
        opened = documents[uri] = _Open(server, uri)
        diagnostics = [
            lsp.Diagnostic(
                range=opened.range(fault.span),
                message=fault.message + (f"\nhint: {fault.hint}" if fault.hint else ""),
                severity=_SEVERITIES[severity],
                source="dllogic",
            )
            for severity, fault in opened.document.checked.diagnostics
        ]
        publish(uri, diagnostics)

    @server.feature(lsp.TEXT_DOCUMENT_DID_CLOSE)
    def close(params: lsp.DidCloseTextDocumentParams) -> None:
        documents.pop(params.text_document.uri, None)
        publish(params.text_document.uri, [])

    @server.feature(lsp.TEXT_DOCUMENT_HOVER)
    def hover(params: lsp.HoverParams) -> lsp.Hover | None:
        opened = documents.get(params.text_document.uri)
        if not opened or not (use := opened.use_at(params.position)):
            return None
        text = f"```spec\n{opened.document.describe(use)}\n```"
        return lsp.Hover(lsp.MarkupContent(lsp.MarkupKind.Markdown, text), opened.range(use.span))

    @server.feature(lsp.TEXT_DOCUMENT_DEFINITION)
    def definition(params: lsp.DefinitionParams) -> lsp.Location | None:
        opened = documents.get(params.text_document.uri)
        if not opened or not (use := opened.use_at(params.position)) or not use.symbol.span:
            return None
        return lsp.Location(opened.uri, opened.range(use.symbol.span))

    @server.feature(lsp.TEXT_DOCUMENT_REFERENCES)
    def references(params: lsp.ReferenceParams) -> list[lsp.Location]:
        opened = documents.get(params.text_document.uri)
        if not opened or not (use := opened.use_at(params.position)):
            return []
        spans = opened.document.occurrences(use)
        wanted = [s for s in spans if params.context.include_declaration or s != use.symbol.span]
        return [lsp.Location(opened.uri, opened.range(span)) for span in wanted]

    return server
