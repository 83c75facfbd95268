"""CSV as spreadsheets save it. Every value stays text, without the spaces around it."""

import csv
import re
from io import StringIO
from itertools import islice
from typing import Any

from apps.common.documents import without_code_fence
from apps.common.errors import ExecutionError
from apps.outbound.limits import MAX_BODY
from apps.outbound.parsers.body import Body
from apps.outbound.parsers.csv_layout import (
    SAMPLE_ROWS,
    Row,
    excerpt,
    find_header,
    guess_header,
    looks_like_data,
    respelled,
    width_of,
    without_repeated_headers,
    without_units_and_totals,
)
from apps.outbound.parsers.tables import refuse_too_many_cells, table_to_records
from apps.outbound.parsers.text import refuse_web_page

_DELIMITERS = "\t;,|"
_DELIMITER_LINE = re.compile(r'"?sep=(.)"?[,;\t]*(?:\r\n?|\n|$)', re.IGNORECASE)
_JSON = re.compile(r'\s*(?:\{\s*["}]|\[\s*[\[{\]])')
_SAMPLE_SIZE = 100_000
_REMEMBERED_NAMES, _REMEMBERED_NAME_LENGTH = 250, 200

csv.field_size_limit(MAX_BODY)


def parse(body: Body) -> list[dict[str, Any]]:
    text, delimiter = without_code_fence(body.text()), body.delimiter
    _refuse_other_formats(text)
    if declared := _DELIMITER_LINE.match(text):
        text, delimiter = text[declared.end() :], delimiter or declared[1]
    if body.columns:
        delimiter = delimiter or _delimiter_for_columns(text, len(body.columns), body.guesses.get("delimiter"))
        header, rows = _named_by_columns(_read_rows(text, delimiter), body)
    else:
        delimiter = delimiter or _delimiter_for_header(text, body.guesses)
        header, rows = _named_by_header(_read_rows(text, delimiter), body)
    refuse_too_many_cells(rows)
    rows = [row for row in rows if any(row)]
    has_line_end = text.rstrip(" \t" + delimiter).endswith(("\n", "\r"))
    if body.guesses.get("has_line_end") and not has_line_end:
        _refuse_unfinished_row(header, rows)
    rows = without_repeated_headers(header, rows)
    rows = without_units_and_totals(rows, body.warnings)
    # A body with no records may be a notice, so it replaces no earlier guess.
    if rows or (not body.guesses and not body.columns and width_of(header) > 1):
        body.guesses["delimiter"] = delimiter
        body.guesses["has_line_end"] = has_line_end
        body.guesses["header"] = [name[:_REMEMBERED_NAME_LENGTH] for name in header[:_REMEMBERED_NAMES]]
    return table_to_records([header, *rows])


def _refuse_other_formats(text: str) -> None:
    refuse_web_page(text, "CSV")
    if _JSON.match(text):
        raise ExecutionError("The response is JSON, not CSV.")
    if text.startswith(("PK\x03\x04", "ÐÏ\x11à")):
        raise ExecutionError("The response is a workbook or an archive, not CSV. Use the URL of its CSV export.")
    if "\0" in text[:4]:
        raise ExecutionError("The CSV is in UTF-32, or in UTF-16 without saying so. Export it as UTF-8.")


def _refuse_unfinished_row(header: Row, rows: list[Row]) -> None:
    """For a file that has lost its final line end: raises ExecutionError if the last row alone lacks cells."""
    width = width_of(header)
    short = [index for index, row in enumerate(rows) if len(row) < width]
    if short == [len(rows) - 1]:
        raise ExecutionError(
            f"The CSV ends inside the row `{excerpt(rows[-1])}`, so it may have been cut short. "
            "If that row is whole, add a line end after it.",
            retryable=True,
        )


def _named_by_columns(rows: list[Row], body: Body) -> tuple[Row, list[Row]]:
    """The names that the user gave, and the rows. A first row that only repeats those names is no record."""
    header, rows = list(body.columns), [row for row in rows if any(row)]
    if rows and respelled(rows[0], header) == header:
        return header, rows[1:]
    return header, rows


def _named_by_header(rows: list[Row], body: Body) -> tuple[Row, list[Row]]:
    """The header row, and the rows below it."""
    if not any(map(any, rows)):
        return [], []
    known = body.guesses.get("header", [])
    index = find_header(rows, known)
    if index is None:
        index = guess_header(rows)
        # A single column that gives way to several was a notice, such as "The report is being made".
        was_notice = len(known) == 1 < width_of(rows[index])
        if known and not was_notice and any(map(any, rows[index + 1 :])):
            raise ExecutionError(
                f"The CSV no longer has its header row ({', '.join(known[:5])}). If its columns were all renamed, "
                "reset the automation. If it has no header row, name its columns with `columns`."
            )
    header = respelled(rows[index], known)
    if looks_like_data(rows, index):
        body.warnings.append(
            f"The CSV's header row, `{excerpt(header)}`, looks like a record. "
            "If the file has no header row, name its columns with `columns`."
        )
    return header, rows[index + 1 :]


def _delimiter_for_header(text: str, guesses: dict[str, Any]) -> str:
    """The one that this source had before, for as long as the header row is found with it."""
    known = guesses.get("delimiter")
    if known and find_header(_sample_rows(text, known), guesses["header"]) is not None:
        return known
    return guess_delimiter(text)


def _delimiter_for_columns(text: str, width: int, known: str | None) -> str:
    """The one that this source had before, or else the one that cuts the most rows to this many cells."""

    def fit(delimiter: str) -> int:
        return sum(len(row) == width for row in _sample_rows(text, delimiter))

    if known and (known in text or width == 1):
        return known
    return max(guess_delimiter(text) + _DELIMITERS, key=fit)


def guess_delimiter(text: str) -> str:
    """The one that cuts the most rows to the header's width. csv.Sniffer is misled by titles and decimal commas."""

    def fit(delimiter: str) -> tuple[int, int]:
        rows = _sample_rows(text, delimiter)
        table = rows[guess_header(rows) :]
        width = len(table[0]) if table else 0
        if width <= 1:
            return 0, delimiter == ","
        return sum(len(row) == width for row in table), width

    sample = text[:_SAMPLE_SIZE]
    return max((each for each in _DELIMITERS if each in sample or each == ","), key=fit)


def _sample_rows(text: str, delimiter: str) -> list[Row]:
    reader = csv.reader(StringIO(text[:_SAMPLE_SIZE], newline=""), delimiter=delimiter, skipinitialspace=True)
    return [list(map(str.strip, row)) for row in islice(reader, SAMPLE_ROWS)]


def _read_rows(text: str, delimiter: str) -> list[Row]:
    try:
        return _read_strictly(text, delimiter)
    except ExecutionError:
        return _read_strictly(_with_quotes_escaped(text, delimiter), delimiter)


def _read_strictly(text: str, delimiter: str) -> list[Row]:
    """The lenient reader would drop the quotes of `"Pro" stand`, and take a file that was cut short."""
    reader = csv.reader(StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True, strict=True)
    try:
        return [list(map(str.strip, row)) for row in reader]
    except csv.Error as error:
        if "end of data" in str(error):
            raise ExecutionError(
                "The CSV ends inside a quoted value, so it may have been cut short.", retryable=True
            ) from None
        raise ExecutionError(f"The response is not valid CSV: {error} on line {reader.line_num}.") from None


def _with_quotes_escaped(text: str, delimiter: str) -> str:
    """Quotes the cells that only begin with a quoted word, as programs that join cells without quoting leave them."""
    ends = re.escape(delimiter) + r"\r\n"
    quoted_cell = r'"(?:[^"]++|"")*+"'
    quoted_words = rf'"[^"\r\n]*+"(?:[^"{ends}]++|"[^"{ends}]*+")++'
    cell = re.compile(rf"(?<![^{ends}]) *+(?:({quoted_cell}) *|({quoted_words}))(?![^{ends}])")
    return cell.sub(lambda found: found[1] or '"' + found[2].replace('"', '""') + '"', text)
