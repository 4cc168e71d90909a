import re

import pytest

import dse
from dse.files.bundled import bundled
from dse.files.errors import InputError
from dse.files.settings import parse_assignments
from dse.files.text import parse_toml


def parse(folder, text):
    path = folder / "design.toml"
    path.write_bytes(text.encode())
    return parse_toml(path)


@pytest.mark.parametrize(
    "text",
    [
        'format = 1\nfast = true\nname = "True"',
        '\ufeffFORMAT = 1\r\nFast=True # or False\r\nname = "True"\r\n',
        'format\xa0=\xa01\nfast = true\nname = "True"',
        'My design, v2\n# tn = 8\n\nformat = 1\n  fast = TRUE\nname = "True"',
    ],
)
def test_typed_forms_give_the_clean_table(tmp_path, text):
    assert parse(tmp_path, text) == {"format": 1, "fast": True, "name": "True"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("tn 8\ntm = 4\n", "line 1.*'tn 8'.*put # before a title"),
        ("Title\nformat = 1\nclock = 142,8\n", "line 3.*decimal point"),
        ("clock = 200 MHz", "Leave out the unit"),
        ("name = \u201cx\u201d\n", "straight quotes"),
        ('model = "C:\\models\\a.onnx"\n', "path with /"),
        ("precision = int8\n", "'precision = int8'.*text in quotes"),
        ("tn = 1\nTN = 2\n", "given twice"),
    ],
)
def test_a_faulty_line_is_quoted_with_its_cure(tmp_path, text, message):
    with pytest.raises(InputError, match=f"design.toml: .*{message}"):
        parse(tmp_path, text)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "cp1252", "utf-16-le", "utf-16-be"])
def test_the_encodings_that_editors_save_give_the_same_table(tmp_path, encoding):
    mark = "\ufeff" * encoding.startswith("utf-16")
    (path := tmp_path / "d.toml").write_bytes(f"{mark}# Ren\xe9\r\ntn = 8\r\n".encode(encoding))
    assert parse_toml(path) == {"tn": 8}


@pytest.mark.parametrize(
    "data",
    [
        'resources = ["c\xe9", "c\xe8"]'.encode("cp1252"),
        '[stages."r\xe9seau"]'.encode("cp1252"),
        "tn = 8".encode("utf-16-le"),
        bytes(range(256)),
    ],
)
def test_a_lost_letter_in_a_name_or_a_binary_file_is_refused(tmp_path, data):
    (path := tmp_path / "d.toml").write_bytes(data)
    with pytest.raises(InputError, match=r"d\.toml: .*not UTF-8.*Save the file as UTF-8"):
        parse_toml(path)


@pytest.mark.parametrize(
    ("kind", "name", "load"),
    [
        ("designs", "xu2022", dse.load_design),
        ("designs", "cai2021", dse.load_design),
        ("platforms", "k210", dse.load_platform),
        ("studies", "which-board", lambda path: dse.Study.read(path).goal),
        ("pipelines", "k210-sequential", lambda path: dse.pipeline(path).frame_ms),
    ],
)
def test_numbers_may_be_in_quotes(tmp_path, kind, name, load):
    clean = bundled(kind)[name]
    text, count = re.subn(r"= ([\d._]+)", r'= "\1"', clean.read_text("utf-8"))
    (tmp_path / clean.name).write_text(text, "utf-8")
    assert count > 1
    assert load(tmp_path / clean.name) == load(clean)


@pytest.mark.parametrize(
    ("text", "passes"),
    [
        ("batch_norm,activation", ("batch_norm", "activation")),
        ("Batch_Norm, activation", ("batch_norm", "activation")),
        ('["concat"]', ("concat",)),
        ("concat", ("concat",)),
        ("[]", ()),
        ("", ()),
    ],
)
def test_a_list_needs_no_brackets(text, passes):
    assert dse.load_design("xu2022", parse_assignments([f"passes={text}"])).passes == passes


def test_every_list_key_is_read_alike():
    board = dse.load_platform("zedboard", parse_assignments(["memory.ports=HP0,HP1,HP2,HP3"]))
    assert board.memory.ports == ("HP0", "HP1", "HP2", "HP3")
    with pytest.raises(InputError, match="Did you mean 'concat'"):
        dse.load_design("xu2022", {"passes": "activation,concatt"})
