"""The flags that bind a spec's resources, shared by the commands that run a spec."""

from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from dllogic.errors import BindingError, InputError, did_you_mean
from dllogic.formats.resources import (
    field_name,
    fit_rows,
    image_resources,
    involves_text,
    load_resources,
    parse_real,
)
from dllogic.typecheck.signatures import Resource

if TYPE_CHECKING:
    from dllogic.api import Property, Spec

_FLAGS = {"network": "-n", "neighbourhood": "-n", "dataset": "-d", "parameter": "-p"}


def add_resource_arguments(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("resources")

    def repeated(*flags: str, **options: Any) -> None:
        group.add_argument(*flags, action="append", default=[], **options)

    repeated("-n", "--network", metavar="NAME:FILE", help="an ONNX file, or module:factory")
    repeated(
        "-d",
        "--dataset",
        metavar="NAME:FILE",
        help="an IDX, NumPy, CSV or Parquet file, as in xs:set.npz#images#rows=:100#scale=1/255",
    )
    repeated("-p", "--parameter", metavar="NAME:VALUE", help="such as epsilon:8/255")
    repeated("-y", "--property", metavar="NAME", help="only this property (default: all)")
    repeated(
        "--bounds", type=_bounds, metavar="NAME:LOW,HIGH", help="bounds for a variable left open"
    )
    group.add_argument(
        "--data",
        metavar="NAME|PATH",
        help="test images and labels, bound by type: mnist-sample, mnist, fashion-mnist or an IDX "
        "folder, with an optional #rows=:100",
    )
    group.add_argument(
        "--allow-vacuous", action="store_true", help="accept rows whose region is empty"
    )


def compile_from_arguments(args: Namespace) -> Spec:
    from dllogic.api import compile_spec

    return compile_spec(args.spec, bounds=dict(args.bounds), allow_vacuous=args.allow_vacuous)


def chosen_properties(spec: Mapping[str, Property], names: Iterable[str]) -> list[Property]:
    """The properties that `-y` names, or else all of them."""
    for name in names:
        if name not in spec:
            hint = did_you_mean(name, spec) or f"the properties are {', '.join(spec) or 'none'}"
            raise InputError(f"there is no property `{name}`: {hint}")
    if not spec:
        raise InputError("the spec declares no @property")
    return [spec[name] for name in dict.fromkeys(names or spec)]


def is_query(reference: str) -> bool:
    return reference.lower().removesuffix(".gz").endswith(".vnnlib")


def open_spec(args: Namespace) -> tuple[Mapping[str, Resource], list[Property]]:
    """The declared resources and the chosen properties of a spec, or of a VNN-LIB query."""
    if is_query(args.spec):
        from dllogic.formats.vnnlib.read import read_query

        if args.bounds:
            raise InputError("--bounds is for specs: a VNN-LIB query must assert its own bounds")
        query = read_query(args.spec)
        return query.resources, chosen_properties({query.name: query}, args.property)
    spec = compile_from_arguments(args)
    return spec.resources, chosen_properties(spec, args.property)


def resources_from_arguments(
    declared: Mapping[str, Resource],
    args: Namespace,
    properties: Sequence[Property] = (),
    given: Mapping[str, str] | None = None,
) -> dict[str, Any]:
    """Load what -n, -d, -p and --data name, for these properties. `given` overrides flags."""
    references: dict[str, str] = {}
    for flag, texts in (("-n", args.network), ("-d", args.dataset), ("-p", args.parameter)):
        for text in texts:
            name, reference = split_binding(declared, flag, text)
            if name in references:
                raise InputError(f"`{name}` is bound twice")
            references[name] = reference
    references |= given or {}
    needed = [n for n in declared if not properties or any(n in p.resources for p in properties)]
    if any(map(involves_text, declared.values())):
        from dllogic.text import load_resources as load_with_text

        return load_with_text(declared, references, data=args.data, needed=needed)
    values = load_resources(declared, references)
    if args.data:
        wanted = [name for name in needed if name not in values]
        values |= _test_images([declared[name] for name in wanted], args.data)
    return values


def bind(chosen: Property, values: Mapping[str, Any]) -> Property:
    """The property with all of its resources, or an error that names the flag of a missing one."""
    for name, resource in chosen.resources.items():
        if name not in values and not resource.inferred:
            value = "VALUE" if resource.kind == "parameter" else "FILE"
            hint = f"add {_FLAGS[resource.kind]} {name}:{value}"
            raise BindingError(f"the {resource.kind} `{name}` is not bound", resource.span, hint)
    return chosen.bind(**{name: values[name] for name in chosen.resources if name in values})


def split_binding(declared: Mapping[str, Resource], flag: str, text: str) -> tuple[str, str]:
    """`NAME:VALUE` or `NAME=VALUE`. Where the flag fits one resource only, VALUE alone will do."""
    fitting = [n for n, r in declared.items() if _FLAGS[r.kind] == flag and not r.inferred]
    name, _, value = text.replace("=", ":", 1).partition(":")
    value, root = text[len(name) + 1 :], name.partition(".")[0]
    is_field = root in declared and any(field_name(root, p) == name for p in declared[root].outputs)
    if value and (name in declared or is_field):
        if (right := _FLAGS[declared[root].kind]) != flag:
            raise InputError(f"`{root}` is a {declared[root].kind}: bind it with {right}")
        return name, value
    looks_named = name.isidentifier() and value and len(name) > 1
    if len(fitting) == 1 and not looks_named and not (value and flag == "-p"):
        return fitting[0], text
    if not value:
        raise InputError(f"write {flag} {text} as NAME:VALUE, for one of: {', '.join(fitting)}")
    hint = did_you_mean(name, fitting) or f"{flag} binds {', '.join(fitting) or 'nothing here'}"
    raise InputError(f"the spec has no resource `{name}`: {hint}")


def _test_images(unbound: list[Resource], reference: str) -> dict[str, Any]:
    from dllogic.formats.data import parse_reference
    from dllogic.vision import load_images

    images, labels = image_resources(unbound)
    source = parse_reference(reference)
    if source._replace(rows=slice(None)) != type(source)(source.path):
        raise InputError(f"--data {reference}: the only option here is #rows=START:STOP")
    loaded = load_images(str(source.path))
    values = {images.name: fit_rows(images.outputs[0], loaded.test_images[source.rows])}
    if not len(values[images.name]):
        raise InputError(f"--data {reference} picks none of the {len(loaded.test_images)} rows")
    return values | ({labels.name: loaded.test_labels[source.rows]} if labels else {})


def _bounds(text: str) -> tuple[str, tuple[float, float]]:
    name, _, ends = text.replace("=", ":", 1).partition(":")
    try:
        low, high = map(parse_real, ends.split(","))
    except ValueError:
        raise ArgumentTypeError(f"write `{text}` as NAME:LOW,HIGH, such as x:0,1") from None
    return name, (low, high)
