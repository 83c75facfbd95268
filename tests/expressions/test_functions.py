import asyncio
import hashlib
from uuid import UUID

import pytest

from apps.common.errors import ExecutionError
from apps.expressions.jsonata import Expression
from apps.expressions.paths import MISSING
from apps.expressions.templates import DataTemplate
from tests.expressions.support import LARGE, evaluate, scope_of


@pytest.mark.parametrize(
    ("text", "result"),
    [
        ("$sha256('Zoë')", hashlib.sha256("Zoë".encode()).hexdigest()),
        ("$base64encode('€5 李')", "4oKsNSDmnY4="),
        ("$base64decode('4oKsNSDm\\nnY4')", "€5 李"),
        ("$base64decode('Pz8_Pj4-')", "???>>>"),
        ("$parseTime('Fri, 01 Jan 2027 15:00:00 +0100')", "2027-01-01T14:00:00Z"),
        ("$parseTime(1798815600250)", "2027-01-01T15:00:00.250Z"),
        ("$formatTime('2027-01-01T15:00Z', '[H01]:[m01]', 'Europe/Berlin')", "16:00"),
        ("$formatTime('2027-07-01T15:00Z', '[D] [MNn], [H01]:[m01]', 'Europe/Berlin')", "1 July, 17:00"),
        ("$formatTime('2027-01-01T15:00Z', '[H01]:[m01] [Z]', 'America/St_Johns')", "11:30 -03:30"),
        ("$formatTime('2027-01-01T15:00Z', '[H01]:[m01] [Z]', 'Asia/Kathmandu')", "20:45 +05:45"),
        ("$formatTime('1 Jan 2027')", "2027-01-01T00:00:00.000Z"),
        ("$htmlToText('<div><b>R</b>&amp;D</div><script>x()</script><div>Zoë<br>李</div>')", "R&D\nZoë\n李"),
        ("$htmlToText('')", ""),
        (r"$htmlToText('<pre>a\n<b>b\nc</b>\nd</pre>e\nf<pre hidden>g</pre>h\ni')", "a\nb\nc\nd\ne f\nh i"),
        ("$htmlToText('<a href=/x>Open</a> it')", "Open it"),
        ("$htmlToText('<a href=/x><b>Open</b></a> it, <a href=/y>/y</a>', true)", "Open </x> it, /y"),
        ("$htmlToText('<a href=#top>Up</a><a hidden href=/x>Open</a>', true)", "Up"),
        ("$htmlToText('<!-- only this -->')", ""),
        ("$htmlToText('1 < 2, in <b>plain</b> text')", "1 < 2, in plain text"),
        ("$escapeHtml('<a href=\"x\">&')", "&lt;a href=&quot;x&quot;&gt;&amp;"),
        ("['a', 'b'].$base64encode()", ["YQ==", "Yg=="]),
        ("$sha256(absent)", MISSING),
        ("$sha256(1200) & $urlPath(2.5)", hashlib.sha256(b"1200").hexdigest() + "2.5"),
        ("$parseTime(null)", MISSING),
        ("$formatTime(absent, '[Y]', 'UTC')", MISSING),
    ],
)
def test_results(text, result):
    assert evaluate(text) == result


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("$parseTime('01/02/2024')", "could be read two ways"),
        ("$formatTime('2027-01-01', '[Y]', 'Europe')", "not a time zone"),
        ("$formatTime('2027-01-01', '[Y]', 'Europe/Nowhere')", "not a time zone"),
        ("$base64decode('a*b!')", "not base64"),
    ],
)
def test_what_cannot_be_read_is_an_error(text, reason):
    with pytest.raises(ExecutionError, match=reason):
        evaluate(text)


def test_each_uuid_is_new():
    text = "{{ $uuid() }}"
    first, second, pair = asyncio.run(DataTemplate.parse([text, text, f"{text} {text}"]).value(scope_of()))
    assert len(set(map(UUID, [first, second, *pair.split()]))) == 4
    assert Expression.parse("$uuid()").depends_on_time


def test_they_work_beside_large_integers_and_deep_records():
    deep = "x"
    for _ in range(150):
        deep = [deep]
    assert evaluate("$sha256($string(id))", id=LARGE) == hashlib.sha256(str(LARGE).encode()).hexdigest()
    with pytest.raises(ExecutionError, match=r"needs \$string"):
        evaluate("$sha256(id)", id=LARGE)
    assert evaluate("$base64encode($string(deep) ? 'é')", deep=deep) == "w6k="


def test_they_read_only_their_arguments():
    assert Expression.parse("$sha256(trigger.id)").names == {"trigger"}


@pytest.mark.parametrize(
    ("text", "unknown"),
    [
        ("$nosuch(1) & $uppercase(a) & $sha256(a)", ["$nosuch"]),
        ("(function($f)<f:n>{ $f() })($random)", []),
        ("$a & " * 200 + "$nosuch()", ["$nosuch"]),
        ("a ~> $upper", ["$upper"]),
        ("'$nosuch(1)' & $unset", []),
        ("($apply := function($f) { $f($later()) }; $later := function() { 1 }; $apply($string))", []),
    ],
)
def test_unknown_functions(text, unknown):
    assert Expression.parse(text).unknown_functions == unknown
