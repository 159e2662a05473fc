import gzip
import struct

import numpy as np
import pytest
from datasets.writers import idx_bytes, write
from hypothesis import given
from hypothesis.extra.numpy import array_shapes, arrays

from evolbrian import load_dataset
from evolbrian.datasets.idx import read_idx
from evolbrian.errors import DataError

IMAGES, LABELS = np.arange(36).reshape(3, 3, 4) * 7, [2, 0, 1]


def write_set(folder, prefix="t10k", name="{}-{}-idx{}-ubyte", pack=bytes):
    write(folder / name.format(prefix, "labels", 1), pack(idx_bytes(LABELS)))
    return write(folder / name.format(prefix, "images", 3), pack(idx_bytes(IMAGES)))


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize(
    "name",
    [
        "{}-{}-idx{}-ubyte",
        "{}-{}-idx{}-ubyte.gz",
        "{}-{}.idx{}-ubyte",
        "MNIST/raw/{}-{}-idx{}-ubyte",
        "{0}-{1}-idx{2}-ubyte/{0}-{1}-idx{2}-ubyte",
    ],
)
def test_a_folder_as_downloads_leave_it(tmp_path, name, pack):
    write_set(tmp_path, name=name, pack=pack)
    data = load_dataset(tmp_path)
    np.testing.assert_allclose(data.values(), IMAGES / 255, rtol=1e-6)
    assert data.y.tolist() == LABELS
    with pytest.raises(DataError, match="train-images"):
        load_dataset(tmp_path, "train")


def test_emnist_is_turned_upright_and_one_of_its_sets_must_be_chosen(tmp_path):
    write_set(tmp_path, "emnist-digits-train")
    write_set(tmp_path, "emnist-letters-test")
    chosen = write_set(tmp_path, "emnist-digits-test")
    np.testing.assert_array_equal(load_dataset(chosen).x, IMAGES.swapaxes(1, 2))
    with pytest.raises(DataError, match="several sets"):
        load_dataset(tmp_path)


@given(array=arrays(np.int16, array_shapes(max_dims=4)))
def test_any_shape_of_big_endian_numbers(tmp_path_factory, array):
    path = write(tmp_path_factory.getbasetemp() / "array.idx", idx_bytes(array, 0x0B, ">i2"))
    np.testing.assert_array_equal(read_idx(path), array)


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_every_truncation_is_refused(tmp_path, pack):
    whole = pack(idx_bytes(IMAGES))
    for length in range(len(whole)):
        with pytest.raises(DataError):
            read_idx(write(tmp_path / "short", whole[:length]))


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize(
    ("content", "message"),
    [
        (struct.pack(">4I", 0x803, *[2**32 - 1] * 3) + bytes(9), "holds less"),
        (idx_bytes(IMAGES) + bytes(5), "holds more"),
        (b"<html>Not found</html>", "not an IDX file"),
        (idx_bytes(IMAGES[:2]), "does not go with"),
    ],
    ids=["promise", "excess", "page", "count"],
)
def test_a_header_that_lies_is_refused(tmp_path, pack, content, message):
    write_set(tmp_path).write_bytes(pack(content))
    with pytest.raises(DataError, match=message):
        load_dataset(tmp_path)


def test_npz_with_both_splits_or_named_classes(tmp_path):
    np.savez(
        tmp_path / "keras.npz", x_train=IMAGES[:2], y_train=[0, 1], x_test=IMAGES, y_test=LABELS
    )
    assert [len(load_dataset(tmp_path / "keras.npz", split)) for split in ("train", None)] == [2, 3]
    np.savez(tmp_path / "named.npz", X=IMAGES, y=["dog", "cat", "dog"])
    data = load_dataset(tmp_path / "named.npz")
    assert (data.y.tolist(), data.classes) == ([1, 0, 1], ("cat", "dog"))


def test_the_real_files(shared):
    data = load_dataset(shared("data/mnist"))
    assert (data.x.shape, data.y[:5].tolist()) == ((10000, 28, 28), [7, 2, 1, 0, 4])
    digits = load_dataset(shared("data/emnist/emnist-digits-test-from39762-images-idx3-ubyte.gz"))
    ones = digits.values(digits.y == 1).mean(axis=0)
    assert len(digits) == 238
    assert ones[:, 12:16].mean() > 1.5 * ones[12:16].mean()  # a 1 stands upright
