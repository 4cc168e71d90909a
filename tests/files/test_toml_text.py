import pytest

from dse.files.errors import InputError
from dse.files.toml_text import parse_toml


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
