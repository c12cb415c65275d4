"""What each resource of a text spec stands for in a run."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from torch import nn

from dllogic.errors import BindingError, InputError
from dllogic.formats.resources import load_resource
from dllogic.text.data import targets
from dllogic.text.model import TextModel
from dllogic.typecheck.signatures import Resource, Sort

#: The parameters that a model gives. Without a `neutral` class, it is the number of classes.
IMPLIED = ("classes", "width", "neutral")


class Roles(NamedTuple):
    """The data sets, told apart by type. Those of texts after the first are its `twins`."""

    texts: str
    targets: str
    ratings: bool
    twins: list[str]


def roles_of(declared: Mapping[str, Resource]) -> Roles:
    datasets = [resource for resource in declared.values() if resource.kind == "dataset"]
    texts = [r.name for r in datasets if r.outputs[0].sort is Sort.TEXT]
    others = [r for r in datasets if r.name not in texts]
    if not texts or len(others) != 1:
        raise InputError(
            "labelled texts need a spec with a data set of texts, and one of labels or ratings"
        )
    return Roles(texts[0], others[0].name, others[0].outputs[0].sort is Sort.REAL, texts[1:])


def network_of(model: TextModel, output: str) -> nn.Module:
    """The model's `embedding` or `surprise`; any other name means its scores."""
    network: nn.Module = getattr(model, output) if output in ("embedding", "surprise") else model
    return network


def parameter_of(resource: Resource, given: Any, model: TextModel) -> Any:
    """The model gives `classes` and `width`, and a class may be given by its name."""
    if given is None:
        if resource.name not in IMPLIED:
            message = f"the parameter `{resource.name}` has no value"
            raise BindingError(message, resource.span, f"pass -p {resource.name}:VALUE")
        return model.width if resource.name == "width" else len(model.classes)
    if names_a_class(resource):
        return targets([(given, f"the parameter `{resource.name}`")], model.classes)[0]
    return load_resource(resource, given)


def names_a_class(parameter: Resource) -> bool:
    limit = parameter.outputs[0].limit
    return limit is not None and "classes" in limit.names
