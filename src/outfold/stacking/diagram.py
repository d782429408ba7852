"""Pictures of stacks and graphs, for notebooks, DOT files and reports."""

from collections.abc import Iterable, Mapping
from typing import Any

from sklearn import get_config

from outfold.blending.blend import Blend
from outfold.drawing import Edge, Node, to_dot, to_svg
from outfold.engine.estimators import last_step
from outfold.stacking.corrected_blend import CorrectedBlend
from outfold.stacking.stack import Stack

Diagram = tuple[list[Node], list[Edge]]

# No model can have these keys, because "__" marks a parameter.
FEATURES = Node("__X__", "X", style="data")
_TOP = "__blender__"


class Drawn:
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


def class_name(estimator: Any) -> str:
    """What to call an estimator in a picture. A pipeline goes by its last step."""
    return type(last_step(estimator)).__name__


def stack_diagram(
    stack: Stack | Mapping[str, Any] | Iterable[str], blender: Any = None, passthrough: bool = False
) -> Diagram:
    """The nodes and edges of a stack.

    Args:
        stack: A fitted stack, whose weights label the edges. Or, for an unfitted one, its
            members' names, or a dict from name to estimator.
        blender: The meta model of an unfitted stack. None means weights.
        passthrough: Whether the blender of an unfitted stack sees the features.
    """
    weights: dict[str, float] = {}
    if isinstance(stack, Stack):
        details = {name: class_name(models[0].estimator) for name, models in stack.members.items()}
        if isinstance(stack.top, Blend):
            weights, blender, passthrough = stack.top.weights, None, False
            details = {name: details[name] for name in weights}
        else:
            blender, passthrough = stack.top.model.estimator, stack.top.input.passthrough
    elif isinstance(stack, Mapping):
        details = {name: class_name(model) for name, model in stack.items()}
    else:
        details = dict.fromkeys(stack, "")

    top = "weighted average" if blender is None else class_name(blender)
    members = [Node(name, name, detail, "member") for name, detail in details.items()]
    edges = [Edge(FEATURES.key, name) for name in details]
    edges += [Edge(name, _TOP, f"{weights[name]:.1%}" if weights else "") for name in details]
    edges += [Edge(FEATURES.key, _TOP)] * passthrough
    if isinstance(stack, Stack) and isinstance(stack.top, CorrectedBlend):
        layer = Node("__layer__", "second layer", "corrects the blend", "final")
        edges += [Edge(_TOP, layer.key), Edge(FEATURES.key, layer.key)]
        return [FEATURES, *members, Node(_TOP, "blender", top, "member"), layer], edges
    return [FEATURES, *members, Node(_TOP, "blender", top, "final")], edges
