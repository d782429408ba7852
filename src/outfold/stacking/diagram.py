"""Pictures of stacks and graphs, for notebooks, DOT files and reports."""

from collections.abc import Iterable, Mapping
from typing import Any

from sklearn import get_config

from outfold.ensemble.stack import Stack, TargetStacks
from outfold.members.introspection import class_name
from outfold.stacking.drawing import Box, Edge, to_dot, to_svg

Diagram = tuple[list[Box], list[Edge]]
# No model can have these keys, because "__" marks a parameter.
FEATURES = Box("__X__", "X", style="data")
_TOP = "__blender__"


class DrawingMixin:
    """Draws an estimator. List it before `BaseEstimator`, whose notebook display it replaces."""

    def to_dot(self) -> str:
        """The drawing as DOT text, for Graphviz."""
        return to_dot(*self._diagram())

    def to_svg(self) -> str:
        """The drawing as SVG text."""
        return to_svg(*self._diagram())

    def _diagram(self) -> Diagram:
        raise NotImplementedError

    def _repr_html_(self) -> str | None:
        if get_config()["display"] != "diagram":
            return None
        try:
            return self.to_svg()
        except (TypeError, ValueError):  # It is for `fit` to say what is wrong.
            return None

    def _repr_mimebundle_(self, **options: Any) -> dict[str, str]:
        picture = self._repr_html_()
        formats = {"text/html": picture, "image/svg+xml": picture} if picture else {}
        return {"text/plain": repr(self), **formats}


def stack_diagram(
    stack: Stack | TargetStacks | Mapping[str, Any] | Iterable[str],
    blender: Any = None,
    passthrough: bool = False,
) -> Diagram:
    """The nodes and edges of a stack.

    Args:
        stack: A fitted stack, whose weights label the edges. Or, for an unfitted one, its
            members' names, or a dict from name to estimator.
        blender: The meta model of an unfitted stack. None means weights.
        passthrough: Whether the blender of an unfitted stack sees the features.
    """
    if isinstance(stack, TargetStacks):
        tops = [
            Box(f"__{n}__", str(name), "its own stack", "final")
            for n, name in enumerate(stack.stacks)
        ]
        return [FEATURES, *tops], [Edge(FEATURES.key, top.key) for top in tops]
    weights, top = dict[str, float](), "weighted average"
    if isinstance(stack, Stack):
        combiner = stack.combiner
        weights, blender, passthrough = combiner.weights, combiner.estimator, combiner.passthrough
        top = combiner.title
        details = {name: stack.members[name][0].label for name in weights or stack.members}
    elif isinstance(stack, Mapping):
        details = {name: class_name(model) for name, model in stack.items()}
    else:
        details = dict.fromkeys(stack, "")

    if blender is not None:
        top = class_name(blender)
    members = [Box(name, name, detail, "member") for name, detail in details.items()]
    edges = [Edge(FEATURES.key, name) for name in details]
    edges += [Edge(name, _TOP, f"{weights[name]:.1%}" if weights else "") for name in details]
    edges += [Edge(FEATURES.key, _TOP)] * passthrough
    if isinstance(stack, Stack) and stack.combiner.has_second_layer:
        layer = Box("__layer__", "second layer", "corrects the blend", "final")
        edges += [Edge(_TOP, layer.key), Edge(FEATURES.key, layer.key)]
        return [FEATURES, *members, Box(_TOP, "blender", top, "member"), layer], edges
    return [FEATURES, *members, Box(_TOP, "blender", top, "final")], edges
