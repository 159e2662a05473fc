"""Downloads, from a server on this machine."""

import gzip
import hashlib
import io
import threading
import zipfile
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import numpy as np
import pytest
from datasets.writers import event_bytes, idx_bytes, write

from evolbrian import load_dataset
from evolbrian.datasets import downloads
from evolbrian.errors import DataError

IMAGES = gzip.compress(idx_bytes(np.arange(12).reshape(2, 2, 3)))
LABELS = gzip.compress(idx_bytes([4, 2]))


class Mirror:
    def __init__(self, folder, monkeypatch):
        self.folder, self.monkeypatch, self.requests = folder, monkeypatch, []

    def publish(self, family, split, *contents):
        """Serve `contents` as the files of a split, and expect their checksums."""
        remotes = []
        for remote, content in zip(downloads.REMOTES[family][split], contents, strict=True):
            write(self.folder / family / remote.file, content)
            remotes.append(remote._replace(md5=remote.md5 and hashlib.md5(content).hexdigest()))
        self.monkeypatch.setitem(downloads.REMOTES[family], split, remotes)


@pytest.fixture(autouse=True)
def mirror(tmp_path, monkeypatch):
    served = Mirror(tmp_path / "served", monkeypatch)

    class Handler(SimpleHTTPRequestHandler):
        def log_message(self, *_):
            served.requests.append(self.path)

    with HTTPServer(("127.0.0.1", 0), partial(Handler, directory=served.folder)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv(downloads.MIRROR_VARIABLE, f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("EVOLBRIAN_CACHE", str(tmp_path / "cache"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.chdir(tmp_path)
        yield served
        server.shutdown()


def zipped(files):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()


@pytest.mark.parametrize(("name", "split"), [("mnist", "test"), ("fashion-mnist", "train")])
def test_a_set_is_fetched_once(mirror, name, split):
    mirror.publish(name, split, IMAGES, LABELS)
    for spelling in (name, name.upper()):
        assert load_dataset(spelling, split).y.tolist() == [4, 2]
    assert len(mirror.requests) == 2


def test_the_bundled_test_set_needs_no_download(mirror):
    assert len(load_dataset("fashion-mnist")) == 10000
    assert not mirror.requests


def test_a_download_that_fails_its_checksum_is_not_kept(mirror, tmp_path):
    mirror.publish("mnist", "test", IMAGES, LABELS)
    write(mirror.folder / "mnist/t10k-images-idx3-ubyte.gz", IMAGES[:-1])
    with pytest.raises(DataError, match="checksum"):
        load_dataset("mnist")
    assert not list((tmp_path / "cache").rglob("*ubyte*"))


def test_without_a_download_the_message_says_where_the_files_go(tmp_path):
    with pytest.raises(DataError, match="t10k-labels-idx1-ubyte") as refusal:
        load_dataset("mnist")
    folder = tmp_path / "cache/data/mnist"
    assert str(folder) in str(refusal.value)
    write(folder / "t10k-images-idx3-ubyte", gzip.decompress(IMAGES))
    write(folder / "t10k-labels-idx1-ubyte.gz", LABELS)
    assert load_dataset("mnist").y.tolist() == [4, 2]


def test_emnist_comes_out_of_its_archive(mirror):
    files = {
        f"gzip/emnist-{part}-test-{role}-ubyte.gz": content
        for part in ("balanced", "digits")
        for role, content in {"images-idx3": IMAGES, "labels-idx1": LABELS}.items()
    }
    mirror.publish("emnist", "test", zipped(files))
    assert [load_dataset(name).shape for name in ("emnist", "emnist-digits")] == [(3, 2)] * 2
    assert len(mirror.requests) == 1


def test_n_mnist_comes_out_of_its_archive(mirror):
    mirror.publish("n-mnist", "test", zipped({"Test/6/00001.bin": event_bytes((1, 0, 0, 5))}))
    assert load_dataset("n-mnist").y.tolist() == [6]


def test_a_ucr_set_comes_out_of_its_archive_with_its_gaps_filled(mirror):
    files = {
        "UCRArchive_2018/adjusted/Gap/Gap_TEST.tsv": "1\t2\t3\n",
        "UCRArchive_2018/Gap/Gap_TEST.tsv": "1\t2\tNaN\n",
        "UCRArchive_2018/WideGap/WideGap_TEST.tsv": "1\t5\n",
    }
    mirror.publish("ucr", "test", zipped(files))
    assert load_dataset("ucr/gap").x.tolist() == [[2, 3]]
    with pytest.raises(DataError, match="no ucr/Absent"):
        load_dataset("ucr/Absent")


def test_an_unknown_name_gets_a_suggestion():
    with pytest.raises(DataError, match="Did you mean 'mnist'"):
        load_dataset("minst")
