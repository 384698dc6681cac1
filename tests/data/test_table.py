import pytest

from edge_reid.data.table import read_table
from edge_reid.errors import DatasetError

CLEAN = "image,identity\na/1.jpg,007\nb/2.jpg,1001000000000002953\nc/3.jpg,K\xe4se\n"


@pytest.fixture
def read(tmp_path):
    def read(text, encoding="utf-8"):
        (tmp_path / "photos.csv").write_bytes(text.encode(encoding))
        rows = read_table(tmp_path / "photos.csv")
        return [(row.path.relative_to(tmp_path).as_posix(), row.identity) for row, _ in rows]

    return read


SPELLINGS = {
    "clean": CLEAN,
    "byte-order mark": "\ufeff" + CLEAN,
    "semicolons": "sep=;\n" + CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "Windows": CLEAN.replace("\n", "\r\n").replace("/", "\\"),
    "old Mac": CLEAN.replace("\n", "\r"),
    "header case": CLEAN.replace("image,identity", " Image ,IDENTITY"),
    "spaces and quotes": CLEAN.replace(",007", ', "007"').replace("se\n", "se \n"),
    "empty rows": CLEAN.replace("\n", "\n\n,\n"),
    "empty columns": "," + CLEAN.replace("\n", ",,\n,"),
    "title": 'The 5" blocks; March, gate 2\n\n' + CLEAN,
    "notes": CLEAN.replace("identity", "identity,notes").replace("007", '007,"wet, old,\ndark"'),
    "joined to itself": CLEAN + "\ufeff" + CLEAN,
    "decomposed accents": CLEAN.replace("\xe4", "a\u0308"),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_every_spelling_reads_alike_and_identities_stay_text(read, spelling):
    assert read(SPELLINGS[spelling]) == [
        ("a/1.jpg", "007"),
        ("b/2.jpg", "1001000000000002953"),
        ("c/3.jpg", "K\xe4se"),
    ]


@pytest.mark.parametrize("identity", ["1E5", "12.0", "NA", "#12", "1001000000000003000"])
def test_identities_that_only_resemble_damage_are_kept(read, identity):
    assert read(f"{CLEAN}d.jpg,{identity}\n")[-1] == ("d.jpg", identity)


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("d.jpg,1.001E+18", "a spreadsheet"),
        ('d.jpg,"1,001E+18"', "a spreadsheet"),
        ("d.jpg,1 001 000 000 000 000 000", "a spreadsheet"),
        ("d.jpg,#REF!", "spreadsheet error"),
        ("d.jpg", "identity is empty"),
        (",d", "image is empty"),
        ("d.jpg,block, 17", "more cells than columns"),
        ('d.jpg,"d\ne.jpg,e', "quote"),
        ('d.jpg,"d\te"', "control character"),
        ("a/1.jpg,7", "'007' on line 3"),
        ("Total,3", "not the name of a photo"),
    ],
)
def test_a_doubtful_row_is_refused_with_its_line_and_cause(read, row, cause):
    with pytest.raises(DatasetError, match=f"photos.csv, line 6: .*{cause}"):
        read(f"Title\n{CLEAN}{row}\n")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "no header"),
        ("file,name\na.jpg,a\n", "no header with the columns 'image' and 'identity'"),
        ("image,identity\n", "lists no photos"),
        ("image,identity,Identity\n", "two columns"),
        ("image,identity,split\na.jpg,a,val\n", "line 2: .*train, query, gallery"),
        ("image,identity\na.jpg,1001000000000000000\nb.jpg,1001000000000010000\n", "15 digits"),
    ],
)
def test_a_doubtful_table_is_refused_with_its_cause(read, text, cause):
    with pytest.raises(DatasetError, match=cause):
        read(text)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_other_encodings_are_not_guessed(read, encoding):
    with pytest.raises(DatasetError, match="CSV UTF-8"):
        read(CLEAN, encoding)


def test_a_path_is_found_however_its_accents_are_stored(read, tmp_path):
    (tmp_path / "Ka\u0308se.jpg").touch()
    [(name, _)] = read("image,identity\nK\xe4se.jpg,a\n")
    assert (tmp_path / name).exists()
