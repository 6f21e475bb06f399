import numpy as np
import pytest

from signals.mining.important_points import PointTree

WALK = np.random.default_rng(0).standard_normal(120).cumsum()
DISTANCES = ["vertical", "perpendicular", "euclidean"]


def slow_order(values, kind):
    def distance(i, chosen):
        left, right = max(c for c in chosen if c < i), min(c for c in chosen if c > i)
        a, b, p = (complex(x, values[x]) for x in (left, right, i))
        area = abs(((p - a) * (b - a).conjugate()).imag)
        return {
            "vertical": area / (right - left),
            "perpendicular": area / abs(b - a),
            "euclidean": abs(p - a) + abs(p - b),
        }[kind]

    chosen = [0, len(values) - 1]
    while rest := [i for i in range(len(values)) if i not in chosen]:
        chosen.append(max(rest, key=lambda i: distance(i, chosen)))
    return chosen


@pytest.mark.parametrize("kind", DISTANCES)
def test_the_order_is_that_of_the_plain_definition(kind):
    assert PointTree(WALK[:50], kind).by_count(50) == slow_order(WALK[:50], kind)


@pytest.mark.parametrize("kind", DISTANCES)
def test_appending_equals_rebuilding_with_far_less_work(kind):
    tree, rebuilt_work = PointTree(WALK[:1], kind), 0
    for size in range(2, len(WALK) + 1):
        tree.append(WALK[size - 1])
        rebuilt = PointTree(WALK[:size], kind)
        assert list(tree.ranked()) == list(rebuilt.ranked())
        rebuilt_work += len(rebuilt._winners)
    assert len(tree._winners) < rebuilt_work / 4


@pytest.mark.parametrize("kind", DISTANCES)
def test_reduction_by_error_stops_as_soon_as_the_line_is_close_enough(kind):
    tree = PointTree(WALK, kind)
    points = tree.by_error(1.5)
    errors = [np.abs(tree.line(points[:n]) - WALK).max() for n in range(2, len(points) + 1)]
    assert errors[-1] <= 1.5 < min(errors[:-1])


def test_the_corners_of_a_zigzag_come_first():
    corners = [0, 20, 45, 60, 99]
    zigzag = np.interp(np.arange(100), corners, [0, 9, 1, 7, 2])
    assert sorted(PointTree(zigzag).by_error(1e-9)) == corners
