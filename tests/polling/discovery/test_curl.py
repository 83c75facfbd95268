import shlex
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from apps.common.errors import Invalid
from apps.expressions.templates import Template, literal
from apps.outbound.render import FORM, JSON
from apps.polling.discovery.curl import MAX_LENGTH, read_pasted
from apps.polling.discovery.requests import trigger_fields
from apps.polling.discovery.shell import split_words

URL = "https://shop.example/orders"
BODY = '{"note":"it\'s 5% ^ $x & é\\n"}'


@pytest.mark.parametrize(
    "command",
    [
        # Chrome and Firefox, for bash
        r"""curl 'URL?a=1&b=2' \
  -H 'content-type: application/json' \
  --data-raw $'{"note":"it\'s 5% ^ $x & \u00e9\\n"}' \
  --compressed""",
        r"""curl 'URL?a=1&b=2' -X POST -H 'content-type: application/json' """
        r"""--data-raw $'{"note":"it\'s 5% ^ $x & \xe9\\n"}'""",
        # Chrome, for cmd.exe
        r"""curl ^"URL?a=1^&b=2^" ^
  -H ^"content-type: application/json^" ^
  --data-raw ^"^{^\^"note^\^":^\^"it's 5^% ^^ ^$x ^& é^\^\n^\^"^}^" """,
        # Postman, for bash, cmd.exe and PowerShell
        r"""curl --location --request POST 'URL?a=1&b=2' \
--header 'content-type: application/json' \
--data '{"note":"it'\''s 5% ^ $x & é\n"}'""",
        r"""curl --location "URL?a=1&b=2" ^
--header "content-type: application/json" ^
--data "{\"note\":\"it's 5% ^ $x & é\n\"}" """,
        r"""curl.exe --location 'URL?a=1&b=2' `
--header 'content-type: application/json' `
--data '{"note":"it'"'"'s 5% ^ $x & é\n"}'""",
        # Documentation, the last with its lines joined by a one-line field
        r"""# List the orders
$ curl -sSLXPOST -m 5 --url "URL?a=1&b=2#top" -Hcontent-type:application/json \
    -d "{\"note\":\"it's 5% ^ \$x & é\n\"}" | jq '.data'""",
        r"""curl URL?a=1\&b=2 \ --header='content-type: application/json' \ -d $'{"note":"it\'s 5% ^ $x & é\\n"}'""",
    ],
    ids=range(8),
)
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_one_request_reads_the_same_from_every_tool(command, newline):
    pasted = read_pasted(command.replace("URL", URL).replace("\n", newline))
    assert (pasted.method, pasted.url, pasted.body) == ("POST", f"{URL}?a=1&b=2", BODY)
    assert dict(pasted.headers) == {"content-type": JSON}


@pytest.mark.parametrize(
    ("options", "method", "query", "headers", "body"),
    [
        ("-G -d limit=3 --data-urlencode 'q=a b&c'", "GET", "?limit=3&q=a+b%26c", {}, ""),
        ("-d a=1 --data-binary b=2 --url-query c=3", "POST", "?c=3", {"Content-Type": FORM}, "a=1&b=2"),
        ("--json '[1,' --json '2]' -X put", "PUT", "", {"Accept": JSON, "Content-Type": JSON}, "[1,2]"),
        ("--data-raw @me", "POST", "", {"Content-Type": FORM}, "@me"),
        ("-u key", "GET", "", {"Authorization": "Basic a2V5Og=="}, ""),
        ("-b a=1 -b b=2 -A bot -H 'Accept:'", "GET", "", {"Cookie": "a=1; b=2", "User-Agent": "bot"}, ""),
        ("-H “X-Note: hi” -o out.json > log", "GET", "", {"X-Note": "hi"}, ""),
    ],
)
def test_options_mean_what_they_do_to_curl(options, method, query, headers, body):
    pasted = read_pasted(f"curl {URL} {options}")
    assert (pasted.method, pasted.url, dict(pasted.headers), pasted.body) == (method, URL + query, headers, body)


def test_form_options_are_sent_as_multipart_and_give_up_their_credentials():
    command = rf"""curl {URL} -F tag=a --form 'tag="b;\"c"' --form-string 'note=@me; {{{{x' -F api_key=k-12345678"""
    assert trigger_fields(read_pasted(command), lambda label, value: "KEY") == {
        "url": URL,
        "method": "POST",
        "multipart": {"tag": ["a", 'b;"c'], "note": literal("@me; {{x"), "api_key": "${KEY.SECRET}"},
    }


def test_a_url_needs_no_scheme_and_loses_its_login():
    assert read_pasted(" shop.example/orders\n").url == URL
    pasted = read_pasted("https://me:p%40ss@shop.example/orders")
    assert (pasted.url, pasted.headers["Authorization"]) == (URL, "Basic bWU6cEBzcw==")


@pytest.mark.parametrize(
    "option",
    ["-d @", "--json @", "--data-binary @", "--data-urlencode a@", "-H @", "-b ", "-K ", "-T ", "-F a=@", "-F a=\\<"],
)
def test_no_file_is_read(option, tmp_path):
    (file := tmp_path / "data").write_text("a=1")
    with pytest.raises(Invalid, match=r"no file is read|cannot send"):
        read_pasted(f"curl {URL} {option}{file}")


@pytest.mark.parametrize(
    ("command", "message"),
    [
        (f"curl '{URL}", "never closed"),
        (f"curl {URL} -H", "needs a value"),
        (f"curl {URL} -H X-Note: hi", "found 2"),
        (f"curl {URL} -F a", "name=value"),
        (f"curl {URL} -F a=1 -d b=2", "one body"),
        (f"curl {URL} -F 'a=1;type=text/csv'", "--form-string"),
        (f"curl {URL} --frobnicate", "`frobnicate` is not known"),
        ("curl ftp://shop.example/", "starts with http"),
        ("curl " + "a" * MAX_LENGTH, "at most"),
    ],
    ids=lambda text: text[-20:],
)
def test_a_broken_command_is_explained(command, message):
    with pytest.raises(Invalid, match=message):
        read_pasted(command)


TEXT = st.text("ab -=@#&|;$'\"\\^`{}\n%é", max_size=8)


def for_bash(word):
    return "$'" + "".join(f"\\x{byte:02x}" for byte in word.encode()) + "'"


def for_cmd(word):
    quoted = word.replace("\\", "\\\\").replace('"', '\\"')
    return '^"' + "".join("^\n\n" if each == "\n" else each if each.isalnum() else f"^{each}" for each in quoted) + '^"'


@given(st.lists(TEXT, max_size=4), st.sampled_from([shlex.quote, for_bash, for_cmd]))
@settings(max_examples=300)
def test_any_words_survive_any_quoting(words, quote):
    assert split_words(" ".join(map(quote, words))) == words


PIECES = st.sampled_from(
    [
        *" \n'\"\\^`$=@:&?#%{}[]\0\ud800",
        " -H ",
        " -d ",
        " -u ",
        " -G ",
        " -b ",
        " --json ",
        "$'",
        "\\U0011ffff",
        "key",
        "a",
    ]
)


@given(st.lists(PIECES, max_size=12).map("".join))
@settings(max_examples=500)
def test_any_command_is_read_or_refused(rest):
    with suppress(Invalid):
        fields = trigger_fields(read_pasted(f"curl {URL}?{rest}"), lambda label, value: "FOUND")
        assert fields["url"].startswith(URL)


@given(st.text("${}a. '", max_size=8))
def test_escaped_text_gives_itself_back(text):
    *pieces, secret = Template.parse(literal(text) + "${A.SECRET}").pieces
    assert "".join(each if isinstance(each, str) else each.text.strip(" '") for each in pieces) == text
    assert secret.name == "A"
