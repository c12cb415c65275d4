"""Which annotations there are, and which parts a declaration must have under each."""

from dllogic.errors import SpecError, did_you_mean
from dllogic.syntax import ast

RESOURCES = ("network", "dataset", "parameter", "neighbourhood")
_KNOWN = (*RESOURCES, "property", "tensor")
_SPELLINGS = {"neighborhood": "neighbourhood"}
_WITHOUT_EFFECT = ("noinline",)
_INFER = ("infer", "implicit")  # the second is an older spelling


def role(declaration: ast.Declaration) -> tuple[str | None, bool]:
    """The name of the annotation, if there is one, and whether it says `infer=True`."""
    annotations = [a for a in declaration.annotations if a.name not in _WITHOUT_EFFECT]
    if not annotations:
        _check_parts(declaration, None)
        return None, False
    first = annotations[0]
    name = _SPELLINGS.get(first.name, first.name)
    if name not in _KNOWN:
        hint = did_you_mean(name, _KNOWN) or f"choose from @{', @'.join(_KNOWN)}"
        raise SpecError(f"unknown annotation `@{name}`", first.span, hint)
    if len(annotations) > 1:
        raise SpecError(f"`{declaration.name}` is a @{name} already", annotations[1].span)
    inferred = False
    for option in first.options:
        if name != "parameter" or option.name not in _INFER:
            hint = "the only option is `@parameter(infer=True)`"
            raise SpecError(f"@{name} has no option `{option.name}`", option.span, hint)
        if option.value.span.text not in ("True", "False"):
            raise SpecError("expected `True` or `False`", option.value.span)
        inferred = option.value.span.text == "True"
    _check_parts(declaration, name)
    return name, inferred


def _check_parts(declaration: ast.Declaration, annotation: str | None) -> None:
    name, span = declaration.name, declaration.span
    if declaration.fields is not None:
        if annotation not in (None, "tensor"):
            raise SpecError(f"a record cannot be a @{annotation}", span)
    elif annotation == "tensor":
        raise SpecError("only a record can be a @tensor", span)
    elif annotation in RESOURCES:
        if declaration.body:
            hint = f"remove the definition, or the `@{annotation}`"
            raise SpecError(f"`{name}` is bound from outside, so it has no definition", span, hint)
    elif not declaration.body:
        hint = f"write `{name} = ...` directly below"
        hint += "" if annotation else ", or mark it @network, @dataset or @parameter"
        raise SpecError(f"`{name}` has a signature but no definition", span, hint)
