import gzip
import io
import random
import struct
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from dllogic.errors import InputError
from dllogic.formats.data import load_dataset, read_idx, read_table

IDX_CODES = {"u1": 8, "i1": 9, "i2": 11, "i4": 12, "f4": 13, "f8": 14}
CLEAN = "age,dose,label\n31,0.5,1\n47,-1.25,0\n"
NUMBERS = [[31, 0.5, 1], [47, -1.25, 0]]


def idx(array):
    header = struct.pack(
        f">HBB{array.ndim}I", 0, IDX_CODES[array.dtype.str[1:]], array.ndim, *array.shape
    )
    return header + array.astype(array.dtype.newbyteorder(">")).tobytes()


def saved(save, *args, **kwargs):
    file = io.BytesIO()
    save(file, *args, **kwargs)
    return file.getvalue()


def load(folder, reference, content):
    path = folder / reference.partition("#")[0]
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return load_dataset(reference, folder)


@given(st.sampled_from(list(IDX_CODES)).flatmap(lambda code: arrays(code, array_shapes())))
def test_idx_keeps_every_element_type(tmp_path, array):
    (tmp_path / "a.idx").write_bytes(idx(array))
    (tmp_path / "a.idx.GZ").write_bytes(gzip.compress(idx(array)))
    for name in ("a.idx", "a.idx.GZ"):
        np.testing.assert_array_equal(read_idx(tmp_path / name), array, strict=True)


@pytest.mark.parametrize("layout", [np.asfortranarray, lambda a: a.astype(">f4"), np.copy])
def test_npy_in_any_layout(tmp_path, layout):
    array = np.arange(24, dtype="f4").reshape(2, 3, 4)
    loaded = load(tmp_path, "a.npy", saved(np.save, layout(array)))
    np.testing.assert_array_equal(loaded, array, strict=True)


def test_key_rows_and_scale(tmp_path):
    pixels = np.arange(256, dtype="u1").reshape(64, 4)
    archive = saved(np.savez_compressed, images=pixels, labels=np.arange(64))
    scaled = load(tmp_path, "a.npz#images#rows=2:#scale=1/255", archive)
    np.testing.assert_array_equal(scaled, pixels[2:].astype("f4") / 255, strict=True)
    assert load(tmp_path, "a.npz#images#1..2#rows=-1", archive).tolist() == [[253, 254]]
    with pytest.raises(InputError, match="did you mean `images`"):
        load(tmp_path, "a.npz#imgs", archive)


def test_a_hash_in_a_file_name(tmp_path):
    (tmp_path / "run#2.csv").write_text(CLEAN)
    assert load_dataset("run#2.csv#label", tmp_path).tolist() == [1, 0]


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , "),
        CLEAN.upper().rstrip(),
        CLEAN.replace("\n", "\n\n,,\n"),
        CLEAN.replace("\n", ",\n"),
        "Étude 4\n\n" + CLEAN,
        "Trial 4,,\n,,\n" + CLEAN,
        "sep=;\n" + CLEAN.replace(",", ";"),
        '"age","dose","label"\n"31","5e-1",TRUE\n"47","-1.25",FALSE\n',
    ],
)
def test_tables_as_people_save_them(tmp_path, text):
    assert load(tmp_path, "t.CSV", text).tolist() == NUMBERS
    assert load(tmp_path, "t.CSV#label,age..dose", text).tolist() == [[1, 31, 0.5], [0, 47, -1.25]]


def test_a_first_row_of_numbers_is_data(tmp_path):
    assert load(tmp_path, "t.csv", CLEAN.partition("\n")[2]).tolist() == NUMBERS
    assert load(tmp_path, "t.csv#-1", "ann,3\nbob,4\n").tolist() == [3, 4]
    assert load(tmp_path, "t.csv", "label\n3\n4\n").tolist() == [3, 4]
    assert load(tmp_path, "t.csv#header=yes", "0,1,2\n5,6,7\n").tolist() == [[5, 6, 7]]


def test_decimal_commas_on_request(tmp_path):
    text = CLEAN.replace(",", ";").replace(".", ",")
    assert load(tmp_path, "t.csv#decimal=comma", text).tolist() == NUMBERS


def test_text_cells_stay_as_written(tmp_path):
    (tmp_path / "t.csv").write_text('text,label\n"a; b, ""c""\nd",1\nx;y,0\n')
    assert read_table(tmp_path / "t.csv").rows == [['a; b, "c"\nd', "1"], ["x;y", "0"]]


def test_parquet_columns_and_lists(tmp_path):
    pyarrow = pytest.importorskip("pyarrow")
    from pyarrow import parquet

    columns = {"age": [31, 47], "ok": [True, False], "x": [[1.0, 2], [3, 4]], "name": ["a", "b"]}
    parquet.write_table(pyarrow.table(columns | {"gap": [1, None]}), tmp_path / "t.parquet")
    assert load_dataset("t.parquet#Age,ok", tmp_path).tolist() == [[31, 1], [47, 0]]
    assert load_dataset("t.parquet#x", tmp_path).tolist() == [[1, 2], [3, 4]]
    for column, cause in (("name", "holds string"), ("gap", "missing values")):
        with pytest.raises(InputError, match=cause):
            load_dataset(f"t.parquet#{column}", tmp_path)


def claims_gigabytes(file):
    header = {"descr": "<f8", "fortran_order": False, "shape": (10**9,)}
    np.lib.format.write_array_header_1_0(file, header)


BAD = [
    ("a.idx", b"", "is empty"),
    ("a.idx", idx(np.zeros((4, 4), "u1"))[:-1], "cut short"),
    ("a.idx", idx(np.zeros((4, 4), "u1")) + b"x", "more data"),
    ("a.idx", struct.pack(">HBBI", 0, 8, 1, 2**32 - 1), "cut short"),
    ("a.idx", struct.pack(">HBB3I", 0, 8, 3, *[2**31] * 3), "size limit"),
    ("a.idx", saved(np.save, [1]), "starts like a NumPy"),
    ("a.idx.gz", gzip.compress(idx(np.zeros(1, "u1")) + bytes(10**7)), "more data"),
    ("a.npy", saved(claims_gigabytes), "cut short"),
    ("a.npy", saved(np.save, np.array([{}], object)), "not numbers"),
    ("a.npy", saved(np.save, [1, np.nan]), "row 1 holds NaN"),
    ("a.npy", b"version https://git-lfs.github.com/spec/v1", "Git LFS"),
    ("a.npy#rows=5:", saved(np.save, [1]), "none of the 1 rows"),
    ("a.npy#sclae=2", saved(np.save, [1]), "did you mean `scale`"),
    ("a.npy#scale=1/0", saved(np.save, [1]), "scale=1/255"),
    ("a.npz", saved(np.savez, a=[1], b=[2]), "pick one"),
    ("a.parquet", CLEAN, "as Parquet|needs pyarrow"),
    ("a.xlsx", b"PK", "cannot tell the format"),
    ("t.csv", CLEAN.encode("utf-16"), "UTF-8"),
    ("t.csv", "âge,dose\n1,2\n".encode("cp1252"), 'save it as "CSV UTF-8"'),
    ("t.csv", "id,a,b,c,sex,d\nP1,1,2,3,f,4\n", r"as in t\.csv#1\.\.3,5$"),
    ("t.csv", CLEAN + "5,n/a,1\n", "correct it"),
    ("t.csv", "\n,,\n", "no rows"),
    ("t.csv", "age,dose\n", "header and no rows"),
    ("t.csv", CLEAN + "5,6\n", r"t\.csv:4: this row has 2 cells"),
    ("t.csv", CLEAN + "5,,1\n", r"t\.csv:4: '' in column `dose`"),
    ("t.csv", CLEAN + "5,1_0,1\n", "not a number"),
    ("t.csv", "a;b\n1;2,5\n3;4,5\n", "decimal=comma"),
    ("t.csv", "1,x,3\n4,5,6\n", "names or data"),
    ("t.csv", "0,1,2\n4,5,6\n", "names or data"),
    ("t.csv#dos", CLEAN, "did you mean `dose`"),
]


@pytest.mark.parametrize(("reference", "content", "cause"), BAD, ids=[case[2] for case in BAD])
def test_a_bad_file_gets_one_paragraph_in_little_memory(tmp_path, reference, content, cause):
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match=cause) as caught:
            load(tmp_path, reference, content)
        assert tracemalloc.get_traced_memory()[1] < 50e6
    finally:
        tracemalloc.stop()
    assert "\n" not in str(caught.value)
    assert reference.partition("#")[0] in str(caught.value)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.idx", idx(np.ones((2, 3), "i2"))),
        ("a.idx.gz", gzip.compress(idx(np.ones((2, 3), "f4")), mtime=0)),
        ("a.npy", saved(np.save, np.eye(2))),
        ("a.npz", saved(np.savez_compressed, a=np.eye(2))),
        ("t.csv", CLEAN.encode()),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_damaged_file_is_refused_or_gives_finite_numbers(tmp_path, name, content):
    rng, refused = random.Random(0), 0
    for _ in range(300):
        start = rng.randrange(len(content))
        noise = bytes(rng.choices(b'\x00\xff\n,;"-09 e', k=rng.randrange(3)))
        try:
            array = load(
                tmp_path, name, content[:start] + noise + content[start + rng.randrange(4) :]
            )
        except InputError:
            refused += 1
        else:
            assert np.isfinite(array).all()
    assert 0 < refused < 300
