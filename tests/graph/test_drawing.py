from itertools import combinations
from xml.etree import ElementTree

from helpers import regression_table
from sklearn import config_context
from sklearn.feature_selection import SelectKBest
from sklearn.linear_model import Ridge
from sklearn.neighbors import KNeighborsRegressor

from outfold import GraphPipeline, PassThrough, StackerRegressor
from outfold.stacking.diagram import stack_diagram
from outfold.stacking.drawing import Box, Edge, to_dot, to_svg

GRAPH = GraphPipeline(
    {"select": SelectKBest(), "ridge": Ridge(), "pass": PassThrough(), "top": Ridge()},
    "select - ridge - top ; pass - top",
)


def texts(svg):
    return [text.text for text in ElementTree.fromstring(svg).findall(".//{*}text")]


def test_a_graph_shows_its_nodes_and_edges():
    assert {"select", "SelectKBest, per fold", "Ridge, OOF", "top"} < {*texts(GRAPH.to_svg())}
    arrows = [line.strip(" ;") for line in GRAPH.to_dot().splitlines() if "->" in line]
    assert len(arrows) == 5
    assert {'"select" -> "ridge"', '"ridge" -> "top"', '"pass" -> "top"'} < set(arrows)


def test_boxes_stay_apart_and_inside_the_picture():
    root = ElementTree.fromstring(GRAPH.to_svg())
    sides = ("x", "y", "width", "height")
    boxes = [[float(box.get(side)) for side in sides] for box in root.findall("{*}g/{*}rect")]
    assert len(boxes) == 5
    for x, y, width, height in boxes:
        assert 0 < x < x + width < float(root.get("width"))
        assert 0 < y < y + height < float(root.get("height"))
    for first, second in combinations(sorted(boxes), 2):
        assert first[0] + first[2] < second[0] or first[1] + first[3] < second[1]


def test_names_are_escaped():
    name = '<b a="\\">&'
    nodes, edges = [Box(name, name, name), Box("b", "b\x00")], [Edge(name, "b", name)]
    assert texts(to_svg(nodes, edges)) == [name, name, name, "b "]
    assert r'"<b a=\"\\\">&" -> "b"' in to_dot(nodes, edges)


def test_notebooks_get_the_picture_unless_there_is_none():
    assert GRAPH._repr_mimebundle_()["text/html"] == GRAPH.to_svg()
    assert list(GraphPipeline({"a": Ridge()}, "a - b")._repr_mimebundle_()) == ["text/plain"]
    with config_context(display="text"):
        assert list(GRAPH._repr_mimebundle_()) == ["text/plain"]


def test_a_stack_is_drawn_with_its_weights():
    stacker = StackerRegressor({"ridge": Ridge(), "knn": KNeighborsRegressor()})
    _, edges = stack_diagram(stacker.fit(*regression_table()).stack_)
    weights = {name: f"{weight:.1%}" for name, weight in stacker.blender_.weights.items()}
    assert {edge.source: edge.label for edge in edges if edge.label} == weights
    nodes, edges = stack_diagram(["ridge", "knn"], Ridge(), passthrough=True)
    assert [node.label for node in nodes] == ["X", "ridge", "knn", "blender"]
    assert len(edges) == 5
