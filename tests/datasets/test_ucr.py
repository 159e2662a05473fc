import zipfile

import numpy as np
import pytest
from datasets.writers import write
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from evolbrian import load_dataset
from evolbrian.errors import DataError


@given(
    x=arrays(np.float32, (3, 4), elements=st.floats(-1e6, 1e6, width=32)),
    labels=st.sampled_from([("-1", "1", "10"), ("2.0000e+00", "9", "10.0"), ("a", "b", "c")]),
    separator=st.sampled_from(["\t", ",", ", ", ";", " ", "   "]),
    indent=st.sampled_from(["", "  "]),
    newline=st.sampled_from(["\n", "\r\n", "\r"]),
    start=st.sampled_from(["", "\ufeff", "\n"]),
    blank_lines=st.integers(0, 3),
)
def test_a_table_however_it_was_saved(
    tmp_path_factory, x, labels, separator, indent, newline, start, blank_lines
):
    rows = [[labels[k], *map(repr, row.tolist())] for k, row in zip([2, 0, 1], x, strict=True)]
    text = newline.join(indent + separator.join(row) for row in rows) + newline * blank_lines
    path = write(tmp_path_factory.getbasetemp() / "table" / "Set_TEST.txt", start + text)
    data = load_dataset(path.parent)
    np.testing.assert_array_equal(data.x, x)
    assert data.y.tolist() == ([10, 2, 9] if labels[1] == "9" else [2, 0, 1])


def test_numbers_keep_their_values_and_both_splits_have_all_classes(tmp_path):
    write(tmp_path / "Set_TRAIN.tsv", "3\t0.5\n1\t0.5\n2\t0.5\n")
    test = write(tmp_path / "Set_TEST.tsv", "3.0\t0.5\n")
    assert load_dataset(tmp_path, "train").y.tolist() == [3, 1, 2]
    for source in (tmp_path, test):
        assert (load_dataset(source).y.tolist(), load_dataset(source).classes) == (
            [3],
            ("1", "2", "3"),
        )


@pytest.mark.parametrize(
    "header", ["label,t0,t1\n", "label,0,1\n", "My series\n\nlabel,a,b\n", '"class","a, b","c"\n']
)
def test_a_header_is_skipped(tmp_path, header):
    data = load_dataset(write(tmp_path / "series.csv", f'{header}1,0.5,2\n"2","3",4\n'))
    assert data.x.tolist() == [[0.5, 2], [3, 4]]


def test_decimal_commas_between_semicolons(tmp_path):
    assert load_dataset(write(tmp_path / "series.csv", "1;0,5;-2,125\n")).x.tolist() == [
        [0.5, -2.125]
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("\n\n", "no series"),
        ("1\t2\t3\n\n1\t2", "Line 3 .* has 1 values, but line 1 has 2"),
        ("1\t2\t3\n1\t2\tNaN\n", "Line 2 .* missing"),
        ("1\t2\t3\n1\t\t3\n", "Line 2 .* not a number"),
        ("1;2,500;3\n1;2;3\n", "'2,500'.* point"),
        ("1\t2\t3\n\t2\t3\n", "Line 2 .* label"),
        ("1\t2\n".encode("utf-16"), "UTF-8"),
    ],
)
def test_a_damaged_table_names_the_line(tmp_path, text, message):
    with pytest.raises(DataError, match=message):
        load_dataset(write(tmp_path / "Set_TEST.tsv", text))


@pytest.mark.parametrize(
    "text",
    [
        "t1,t2,Label\n0.5,-1,café\n2,3,tea\n4,5,café",
        ",label,0,1\n0,café,0.5,-1\n1,tea,2,3\n2,café,4,5",  # DataFrame.to_csv
        ",0,1,class\n0,0.5,-1,café\n1,2,3,tea\n2,4,5,café",
        "café,0.5,\u22121\ntea,2,3\ncafe\u0301,4,5",
    ],
)
def test_a_header_names_the_labels_and_text_is_normalised(tmp_path, text):
    (path := tmp_path / "series.csv").write_text(text, encoding="utf-8")
    data = load_dataset(path)
    assert data.x.tolist() == [[0.5, -1], [2, 3], [4, 5]]
    assert (data.y.tolist(), data.classes) == ([0, 1, 0], ("café", "tea"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("0.5,0.7,1\n0.2,0.1,2", "Line 1 .* label 0.5, which looks like a value"),
        ("gun,1,2\npoint,3,4\nGun,5,6", "'Gun' and 'gun'"),
        ("1,1,2\n2,3,4\nTotal,4,6", "Line 3 .* sums up"),
    ],
)
def test_rows_that_would_become_false_classes_are_refused(tmp_path, text, message):
    (path := tmp_path / "series.csv").write_text(text)
    with pytest.raises(DataError, match=message):
        load_dataset(path)


def test_both_splits_of_an_archive_number_their_words_alike(tmp_path):
    x = np.zeros((2, 3))
    np.savez(
        path := tmp_path / "set.npz", x_train=x, y_train=["a", "b"], x_test=x, y_test=["c", "b"]
    )
    assert [load_dataset(path, split).y.tolist() for split in ("train", "test")] == [[0, 1], [2, 1]]


TS_HEADER = "# A set\n% by someone\n@problemName Set\n@classLabel true 1 2\n@data\n"


@pytest.mark.parametrize(
    ("rows", "x"),
    [
        ("0.5,1:2\r\n3, -4:1.0\r\n", [[0.5, 1], [3, -4]]),
        ("5:2\n6:1", [[5], [6]]),
        ("1,2:3,4:2\n5,6:7,8:1\n", [[[1, 2], [3, 4]], [[5, 6], [7, 8]]]),
    ],
)
def test_the_form_of_aeon_and_sktime(tmp_path, rows, x):
    data = load_dataset(write(tmp_path / "Set_TEST.ts", TS_HEADER + rows).parent)
    assert (data.x.tolist(), data.y.tolist()) == (x, [2, 1])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (TS_HEADER + "1,2:1\n1,?:2", "Line 7 .* missing"),
        (TS_HEADER + "1,2:1\n1,2", "Line 7 .* cut short"),
        (TS_HEADER + "1,2:1\n1,2,3:2", "Line 7 .* 3 values"),
        (TS_HEADER + "1,2:3,4:1\n1:2,3,4:2", "Line 7 .* of one length"),
        ("@timeStamps true\n" + TS_HEADER + "(0,1):1", "time stamps"),
        ("@targetLabel true\n@data\n1,2:0.5", "classLabel"),
    ],
)
def test_a_ts_file_that_is_no_plain_classification(tmp_path, text, message):
    with pytest.raises(DataError, match=message):
        load_dataset(write(tmp_path / "Set_TEST.ts", text))


def test_an_archive_of_ts_files_is_unpacked(tmp_path, monkeypatch):
    monkeypatch.setenv("EVOLBRIAN_CACHE", str(tmp_path))
    (folder := tmp_path / "data" / "ucr").mkdir(parents=True)
    with zipfile.ZipFile(folder / "UCR Archive 2018.zip", "w") as archive:
        for split in ("TRAIN", "TEST"):
            archive.writestr(f"Univariate_ts/Set/Set_{split}.ts", TS_HEADER + "1,2:1\n3,4:2")
    assert load_dataset("ucr/Set").x.tolist() == [[1, 2], [3, 4]]
