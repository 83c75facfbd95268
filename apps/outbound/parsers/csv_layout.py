"""Which rows of a CSV are its header, and which are no records: titles, repeated headers, units and totals."""

import re
from collections import defaultdict
from decimal import Decimal
from functools import cached_property
from itertools import islice
from statistics import median_high

from apps.common.amounts import CURRENCY, amount_readings
from apps.common.dates import read_date

Row = list[str]

SAMPLE_ROWS = 50

_TOTAL_WORDS = ("total", "totals", "grand total", "subtotal", "sum", "summe", "gesamt", "totale", "totaal", "合計")
_TOTAL_LABELS = {*_TOTAL_WORDS, *(f"{word}:" for word in _TOTAL_WORDS)}
_UNIT = re.compile(
    rf"""[(\[][^()\[\]]{{1,20}}[)\]] | [-%#] | {CURRENCY} | °[CF]? | deg\ ?[CF]? | pcs | units? | count | ppm | UTC
    | (?:[kcmµ]?(?:g|m|l|s|Wh?|V|A|Pa|Hz)|hPa|[KMGT]B|lbs?|oz|ft|in|mi|h|min|sec|hours|days|years|mph)[23²³]?(?:/\w+)?
    """,
    re.VERBOSE | re.IGNORECASE,
)


def guess_header(rows: list[Row]) -> int:
    """The index of the first row that is neither empty nor a title, or past the end if there is none."""
    filled = list(islice((index for index, row in enumerate(rows) if any(row)), SAMPLE_ROWS))
    if not filled:
        return len(rows)
    usual_width = median_high(width_of(rows[index]) for index in filled)
    return next(index for index in filled if not _is_title(rows, index, usual_width))


def _is_title(rows: list[Row], index: int, usual_width: int) -> bool:
    width = width_of(rows[index])
    if width >= usual_width:
        return False
    below = rows[index + 1] if index + 1 < len(rows) else []
    if width == 1 or not any(below):
        return True
    is_all_names = width_of(below) >= usual_width and all(cell[:1].isalpha() for cell in below[:usual_width])
    # A column's name does not come again among its values.
    comes_again = any(row != below and row[width:] == below[width:] for row in rows[index + 2 : index + SAMPLE_ROWS])
    return is_all_names and not comes_again


def find_header(rows: list[Row], known: Row) -> int | None:
    """The index of the row that has the most of these names, in any letter case. None if no row has any."""
    names = {name.casefold() for name in known if name}
    best, most = None, 0
    for index, row in islice(((index, row) for index, row in enumerate(rows) if any(row)), SAMPLE_ROWS):
        shared = len(names.intersection(map(str.casefold, row)))
        if shared > most:
            best, most = index, shared
        if most == len(names):
            break
    return best


def respelled(header: Row, known: Row) -> Row:
    """The header, with each name that has only changed its letter case spelled as it was."""
    present, unchanged = set(header), set(known)
    spellings = {name.casefold(): name for name in known if name not in present}
    return [name if name in unchanged else spellings.get(name.casefold(), name) for name in header]


def looks_like_data(rows: list[Row], index: int) -> bool:
    """Whether the row that is taken for the header begins with a value, or stands below a row of its own width."""
    header = rows[index]
    if _is_quantity(header[0]) or "@" in header[0][1:]:
        return True
    return index > 0 and width_of(rows[index - 1]) == width_of(header)


def width_of(row: Row) -> int:
    """The number of cells, without the empty ones that a spreadsheet pads a row with."""
    return next((number for number in range(len(row), 0, -1) if row[number - 1]), 0)


def without_repeated_headers(header: Row, rows: list[Row]) -> list[Row]:
    """The rows that are not the header again, as appending to a log or joining exports leaves it."""
    names = [name.casefold() for name in header[: width_of(header)]]
    # In a single column, a value may well be the column's name.
    if len(names) < 2:
        return rows

    def is_header(row: Row) -> bool:
        first = row[0].removeprefix("\ufeff").strip('"').casefold()
        return first == names[0] and [cell.casefold() for cell in row[1 : width_of(row)]] == names[1:]

    return [row for row in rows if not is_header(row)]


def without_units_and_totals(rows: list[Row], warnings: list[str]) -> list[Row]:
    """The rows that are records. What is left out is named in a warning, in case it is a record after all."""
    if rows and _is_units_row(rows[0], rows[1:SAMPLE_ROWS]):
        warnings.append(f"The row `{excerpt(rows[0])}` gives the units of the columns, and is not read as a record.")
        rows = rows[1:]
    labelled = {index for index, row in enumerate(rows) if next(filter(None, row)).lower() in _TOTAL_LABELS}
    if not labelled:
        return rows
    columns = _columns_of([row for index, row in enumerate(rows) if index not in labelled])
    totals = {index for index in labelled if _is_total(rows[index], columns)}
    if totals:
        warnings.append(f"The row `{excerpt(rows[max(totals)])}` is a total, and totals are not read as records.")
    return [row for index, row in enumerate(rows) if index not in totals]


class _Column:
    """The filled cells of one column of records."""

    def __init__(self, row_count: int) -> None:
        self.cells: list[str] = []
        self._row_count = row_count

    @property
    def is_always_filled(self) -> bool:
        return len(self.cells) == self._row_count

    @cached_property
    def holds_quantities(self) -> bool:
        return bool(self.cells) and all(map(_is_quantity, self.cells[:SAMPLE_ROWS]))

    @cached_property
    def sum(self) -> Decimal:
        return sum(filter(None, map(_amount, self.cells)), Decimal())


def _columns_of(rows: list[Row]) -> dict[int, _Column]:
    columns: dict[int, _Column] = defaultdict(lambda: _Column(len(rows)))
    for row in rows:
        for index, cell in enumerate(row):
            if cell:
                columns[index].cells.append(cell)
    return columns


def _is_units_row(row: Row, below: list[Row]) -> bool:
    """Nothing but units, above numbers. A record may hold M or USD too, but then its column holds text."""
    filled = {index: cell for index, cell in enumerate(row) if cell}
    if not all(map(_UNIT.fullmatch, filled.values())):
        return False
    if not below:
        return not row[0]
    columns = _columns_of(below)
    above_text = [cell for index, cell in filled.items() if not columns[index].holds_quantities]
    return len(above_text) < len(filled) and all(cell.startswith(("(", "[", "-")) for cell in above_text)


def _is_total(row: Row, columns: dict[int, _Column]) -> bool:
    """A record may be called Total, so the row must be all figures, and add the records up or be unlike them."""
    label, *figures = (index for index, cell in enumerate(row) if cell)
    if not figures or not all(amount_readings(row[index]) for index in figures):
        return False
    return (
        columns[label].holds_quantities
        or any(columns[index].is_always_filled for index, cell in enumerate(row) if not cell)
        or any(_is_close(_amount(row[index]), columns[index].sum) for index in figures)
    )


def _is_close(amount: Decimal | None, total: Decimal) -> bool:
    """A spreadsheet adds up before it rounds."""
    return amount is not None and abs(amount - total) <= abs(total) / 10_000


def _amount(cell: str) -> Decimal | None:
    """Of two readings, such as 1,250 has, the one with a decimal point."""
    return next(iter(amount_readings(cell).values()), None)


def _is_quantity(cell: str) -> bool:
    return bool(amount_readings(cell)) or read_date(cell) is not None


def excerpt(row: Row) -> str:
    return ", ".join(filter(None, row))[:60]
