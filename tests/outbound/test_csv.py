import pytest

from apps.common import jsontext
from apps.common.errors import ExecutionError, Invalid
from apps.outbound.parsers import parse
from apps.outbound.schema import RequestFields
from tests.outbound.bodies import read
from tests.outbound.support import failure_of

PEOPLE = [{"id": "1", "name": "Zoë"}, {"id": "2", "name": "Ana, Jr"}]


def polled(*texts, **fields):
    """The last of these bodies, read with the guesses that the earlier ones left."""
    guesses = None
    for text in texts:
        parsed = read(text, guesses, format="csv", **fields)
        guesses = jsontext.loads(jsontext.dumps(parsed.guesses))
    return parsed


@pytest.mark.parametrize(
    "text",
    [
        'id,name\n1,Zoë\n2,"Ana, Jr"',
        'id , name\r1 , Zoë \r2, "Ana, Jr"\r',
        "id;name\r\n1;Zoë\r\n\r\n;\r\n2;Ana, Jr\r\n",
        "id\tname\n1\tZoë\n2\tAna, Jr\n",
        "sep=|\nid|name\n1|Zoë\n2|Ana, Jr\n",
        '\nPeople\n\nid,name\n1,Zoë\n2,"Ana, Jr"',
        '```csv\nid,name\n1,Zoë\n2,"Ana, Jr"\n```\n',
        "People, by id;;\nid;name;\n1;Zoë;\n2;Ana, Jr;\n",
    ],
)
def test_csv_spellings(text):
    assert parse(text.encode(), "csv") == PEOPLE


@pytest.mark.parametrize(
    ("text", "records"),
    [
        ("email\na;b\nc", [{"email": "a;b"}, {"email": "c"}]),
        ("Title\nid,name\n", []),
        ("a;b\n1,5;2,5\n", [{"a": "1,5", "b": "2,5"}]),
        ('a,b\n"x\r\ny",5" nail', [{"a": "x\r\ny", "b": '5" nail'}]),
        ('a\tb\n1\t"Pro" stand\n2\t"x\t""y"""', [{"a": "1", "b": '"Pro" stand'}, {"a": "2", "b": 'x\t"y"'}]),
        ('a,b\n"A, B" and "C","x" \n', [{"a": '"A, B" and "C"', "b": "x"}]),
        (
            "a,b\nAnn,Oslo,vip\nBob,Rome,vip",
            [{"a": "Ann", "b": "Oslo", "column_3": "vip"}, {"a": "Bob", "b": "Rome", "column_3": "vip"}],
        ),
        ("Exported,March\na,b,c\n1,2,3", [{"a": "1", "b": "2", "c": "3"}]),
    ],
)
def test_csv_shapes(text, records):
    assert parse(text.encode(), "csv") == records


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('a,b\n1,"cut', "cut short"),
        ('a,b\n"Pro" x,1\n2,"cut', "cut short"),
        ('a,b\n"a "b", c",1', "line 2"),
        ('{"error": "a, b"}', "JSON"),
    ],
)
def test_what_is_not_csv(text, message):
    assert message in str(failure_of(parse, text.encode(), "csv"))


@pytest.mark.parametrize(
    ("later", "record"),
    [
        ("name,city\nAnn,Oslo,vip\nBob,Rome,new", {"name": "Ann", "city": "Oslo", "column_3": "vip"}),
        ("name,city\nAnn,a;b;c\nBob,d;e;f", {"name": "Ann", "city": "a;b;c"}),
        ("NAME,City\nAnn,Oslo", {"name": "Ann", "city": "Oslo"}),
        ("city,age,name\nOslo,30,Ann", {"name": "Ann", "city": "Oslo", "age": "30"}),
        ("name,town\nAnn,Oslo", {"name": "Ann", "town": "Oslo"}),
        ("name;city\nAnn;Oslo", {"name": "Ann", "city": "Oslo"}),
        ("Sorted by,name,on Monday\nname,city\nAnn,Oslo", {"name": "Ann", "city": "Oslo"}),
    ],
)
def test_the_header_is_followed_and_not_guessed_again(later, record):
    first = "name,city\nAnn,Oslo"
    assert polled(first, later).value[0] == record
    assert polled(first, "", "No rows today", later, later).value[0] == record


def test_a_record_is_not_taken_for_a_header_that_has_gone():
    assert "no longer has its header row (name, city)" in str(failure_of(polled, "name,city\n", "Ann,Oslo\nBob,Rome"))


def test_a_notice_is_not_remembered_as_the_header():
    assert polled("Not ready\nTry later", "id,name\n1,Zoë").value == PEOPLE[:1]


@pytest.mark.parametrize("texts", [["102,nut\n101,bolt"], ["nut,M4\nbolt,M5", "pin,M3\nnut,M4\nbolt,M5"]])
def test_a_header_that_looks_like_a_record_gets_a_warning(texts):
    [warning] = polled(*texts).warnings
    assert "`columns`" in warning


@pytest.mark.parametrize(
    ("text", "delimiter"),
    [
        ('1,Zoë\n2,"Ana, Jr"', None),
        ("\n1;Zoë\n2;Ana, Jr", None),
        ("ID;Name\n1;Zoë\n2;Ana, Jr", None),
        ("1:Zoë\n2:Ana, Jr", ":"),
        ("1\tZoë\n2\tAna, Jr", "tab"),
    ],
)
def test_columns_and_delimiter(text, delimiter):
    parsed = polled(text, columns=["id", "name"], delimiter=delimiter)
    assert (parsed.value, parsed.warnings) == (PEOPLE, [])


def test_the_delimiter_of_named_columns_is_not_guessed_again():
    assert polled("1;Zoë", "2;Ana, Jr;x", columns=["id", "name"]).value == [PEOPLE[1] | {"column_3": "x"}]


@pytest.mark.parametrize(
    "fields", [{"delimiter": ";;"}, {"delimiter": '"'}, {"columns": ["a", "a"]}, {"format": "json", "columns": ["a"]}]
)
def test_a_mistaken_option_is_refused(fields):
    with pytest.raises(Invalid) as caught:
        RequestFields.parse({"format": "csv"} | fields)
    assert list(caught.value.fields) == list(fields)[-1:]


@pytest.mark.parametrize(
    "text",
    [
        "item,weight\nnut,1.5\nbolt,2\nTotal,3.50",
        "item,weight\nnut,1.5\nSubtotal:,3.5\nbolt,2",
        "item,shelf,weight\nnut,A,1\nbolt,B,2\nTOTAL,,99",
        "id,item\n1,nut\n2,bolt\nTotal,2",
        "item,weight,price\n,kg,€\nnut,1,2\nbolt,2,3",
        "item,weight\n[-],[kg]\nnut,1\nbolt,2",
    ],
)
def test_totals_and_units_are_no_records_and_the_poll_says_so(text):
    parsed = polled(text)
    assert ([record["item"] for record in parsed.value], len(parsed.warnings)) == (["nut", "bolt"], 1)


@pytest.mark.parametrize(
    "text",
    [
        "company,price\nShell,30\nEni,15\nTotal,60",
        "company,country,price\nShell,UK,30\nTotal,France,30",
        "size,stock\nS,-\nM,5",
        "from,to\nUSD,EUR",
    ],
)
def test_a_record_that_resembles_a_total_or_units_is_kept(text):
    assert len(polled(text).value) == text.count("\n")


@pytest.mark.parametrize("end", ["4", "4,", "4,D", '4,"Di"'])
@pytest.mark.parametrize("fields", [{}, {"columns": ["id", "name", "total"]}])
def test_a_file_that_is_cut_inside_a_row_is_refused(end, fields):
    log = "id,name,total\n3,Cy,30\n"
    with pytest.raises(ExecutionError, match="ends inside the row `4") as refusal:
        polled(log, log + end, **fields)
    assert refusal.value.retryable


@pytest.mark.parametrize(
    ("before", "rows"),
    [
        pytest.param("3,Cy,30\n", "3,Cy,30\n4,Di\n", id="it has ended"),
        pytest.param("3,Cy\n", "3,Cy\n4,Di", id="others are short too"),
        pytest.param("3,Cy,30\n", "3,Cy,30\n4,Di,", id="its last cell is empty"),
        pytest.param("3,Cy,30", "3,Cy,30\n4,Di", id="the file had no final line end"),
    ],
)
def test_a_short_last_row_that_may_be_whole_is_kept(before, rows):
    parsed = polled("id,name,total\n" + before, "id,name,total\n" + rows)
    assert (parsed.value[-1], parsed.warnings) == ({"id": "4", "name": "Di", "total": ""}, [])


@pytest.mark.parametrize("again", ["id,name", "ID,Name,", "\ufeffid,name", '\ufeff"id","name"'])
@pytest.mark.parametrize("fields", [{}, {"columns": ["id", "name"]}])
def test_a_repeated_header_is_no_record(again, fields):
    assert polled(f'id,name\n1,Zoë\n{again}\n2,"Ana, Jr"\n', **fields).value == PEOPLE


@pytest.mark.parametrize("text", ["word\nphrase\nword", "id,name\n1,Zoë\nid,Ana"])
def test_a_record_that_resembles_the_header_is_kept(text):
    assert len(polled(text).value) == 2


@pytest.mark.parametrize("encoding", ["utf-32", "utf-32-be", "utf-16-le", "utf-16-be"])
def test_a_wide_encoding_that_cannot_be_read_is_named(encoding):
    assert "Export it as UTF-8" in str(failure_of(parse, "id,name\n1,a\n".encode(encoding), "csv"))
