"""Labels reach the right outputs, whichever classes a file lacks."""

import numpy as np
import pytest
from brian2 import ms
from hypothesis import given, settings
from hypothesis import strategies as st

import evolbrian as eb
from evolbrian.errors import DataError, SettingError

IDENTITY = eb.Network(4, [eb.Dense(np.eye(4))])
WORDS = ["walk", "rest", "run", "jump"]


def table(path, labels, outputs):
    """Items for which `IDENTITY` answers with `outputs`."""
    rows = ([label, *np.eye(4)[k]] for label, k in zip(labels, outputs, strict=True))
    path.write_text("\n".join(",".join(map(str, row)) for row in rows))
    return path


def classify(network, data):
    return eb.classify(network, data, duration=10 * ms, backend="numpy", seed=1)


@settings(max_examples=20)
@given(
    names=st.sampled_from([None, WORDS, [7, 3, 1, 20], [-1, 0, 1, 2], ["2", "x", "0", "1.0"]]),
    present=st.lists(st.integers(0, 3), min_size=2, max_size=5),
)
def test_a_table_may_lack_any_classes(tmp_path_factory, names, present):
    labels = [(names or range(4))[k] for k in present]
    path = table(tmp_path_factory.getbasetemp() / "some.csv", labels, present)
    result = classify(eb.load_network(IDENTITY, classes=names), path)
    assert result.data["label"].values.tolist() == result.predictions.tolist() == present


def test_labels_counted_from_one_go_in_order_if_all_are_known(tmp_path):
    table(tmp_path / "Set_TRAIN.csv", [1, 2, 3, 4], range(4))
    result = classify(IDENTITY, table(tmp_path / "Set_TEST.csv", [2, 1], [1, 0]))
    assert (result.accuracy, list(result.data.class_name)) == (100, ["1", "2", "3", "4"])


@pytest.mark.parametrize(
    ("names", "labels", "culprit"),
    [
        (None, WORDS, "walk"),
        (None, [0, 1, 2, 12], "12"),
        (None, [-1, 1, 1, 1], "-1"),
        (WORDS, ["walk", "fly", "run", "run"], "fly"),
        (WORDS, [1, 2, 3, 4], "4"),
        ([1, 2, 3, 4], [0, 1, 2, 3], "0"),
    ],
)
def test_labels_that_cannot_be_matched_are_refused(tmp_path, names, labels, culprit):
    with pytest.raises(DataError, match=f"the label {culprit}, but"):
        classify(
            eb.load_network(IDENTITY, classes=names), table(tmp_path / "a.csv", labels, range(4))
        )


def test_there_must_be_a_class_for_each_output():
    with pytest.raises(SettingError, match="4 different labels"):
        eb.load_network(IDENTITY, classes="a,b,b,c")


@pytest.mark.parametrize(
    ("trainer", "labels", "options"),
    [(eb.train, WORDS, {"learning_rate": 0.05}), (eb.train_ann, [2, 4, 6, 8], {"dropout": 0})],
)
def test_a_trained_network_keeps_its_classes(tmp_path, trainer, labels, options):
    path = table(tmp_path / "all.csv", labels * 8, [*range(4)] * 8)
    out = tmp_path / "network.npz"
    trainer("4-16-4", path, epochs=60, validation=0, seed=1, out=out, **options)
    for data in (table(tmp_path / "two.csv", labels[2:], [2, 3]), (np.eye(4)[2:], labels[2:])):
        assert eb.classify(out, data, backend="numpy", seed=1).accuracy == 100


def test_a_network_that_was_trained_before_names_were_kept(tmp_path):
    old = eb.Network(4, IDENTITY.layers, {"training": {"data": "training.csv"}})
    assert classify(old, table(tmp_path / "all.csv", sorted(WORDS), range(4))).accuracy == 100
    with pytest.raises(DataError, match="--classes"):
        classify(old, table(tmp_path / "two.csv", WORDS[:2], [3, 1]))
