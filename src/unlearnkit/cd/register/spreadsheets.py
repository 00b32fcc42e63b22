"""Write a school's diagnoses quickly, and so that ids stay text in a spreadsheet."""

import csv
import io
import re
import zipfile
from collections.abc import Iterator
from html import escape
from typing import Any

import numpy as np
import pandas as pd

from unlearnkit._core.text import as_cell

_SHEET = "http://schemas.openxmlformats.org/spreadsheetml/2006/main"
_WORKBOOK = {  # the parts that say where a workbook's one sheet is
    "[Content_Types].xml": (
        '<Types xmlns="http://schemas.openxmlformats.org/package/2006/content-types">'
        '<Default Extension="rels" '
        'ContentType="application/vnd.openxmlformats-package.relationships+xml"/>'
        '<Override PartName="/xl/workbook.xml" '
        'ContentType="application/vnd.openxmlformats-officedocument.spreadsheetml.sheet.main+xml"/>'
        '<Override PartName="/xl/sheet.xml" '
        'ContentType="application/vnd.openxmlformats-officedocument.spreadsheetml.worksheet+xml"/>'
        "</Types>"
    ),
    "_rels/.rels": (
        '<Relationships xmlns="http://schemas.openxmlformats.org/package/2006/relationships">'
        '<Relationship Id="r1" '
        'Type="http://schemas.openxmlformats.org/officeDocument/2006/relationships/officeDocument" '
        'Target="xl/workbook.xml"/></Relationships>'
    ),
    "xl/_rels/workbook.xml.rels": (
        '<Relationships xmlns="http://schemas.openxmlformats.org/package/2006/relationships">'
        '<Relationship Id="r1" '
        'Type="http://schemas.openxmlformats.org/officeDocument/2006/relationships/worksheet" '
        'Target="sheet.xml"/></Relationships>'
    ),
    "xl/workbook.xml": (
        f'<workbook xmlns="{_SHEET}" '
        'xmlns:r="http://schemas.openxmlformats.org/officeDocument/2006/relationships">'
        '<sheets><sheet name="diagnoses" sheetId="1" r:id="r1"/></sheets></workbook>'
    ),
}


def shares_as_csv(table: pd.DataFrame) -> bytes:
    """Numbers from 0 to 1, at four decimals, in UTF-8 with a byte-order mark."""
    content = io.BytesIO()
    text = io.TextIOWrapper(content, "utf-8-sig", newline="")
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(map(as_cell, (table.index.name, *table.columns)))
    writer.writerows([as_cell(name), *cells] for name, cells in _spelled(table, "{}"))
    text.flush()
    return content.getvalue()


def shares_as_xlsx(table: pd.DataFrame) -> bytes:
    """The same as a workbook, whose labels are typed as text, so that 007 and =1+1 stay so.

    It is spelled out here since openpyxl takes seconds over it, and puts the ids in a temporary
    file, which a killed process leaves behind.
    """

    def label(text: object) -> str:
        legal = re.sub("[\0-\x08\x0b-\x1f\ufffe\uffff]", "\ufffd", str(text))
        return f'<c t="inlineStr"><is><t xml:space="preserve">{escape(legal)}</t></is></c>'

    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, part in _WORKBOOK.items():
            with archive.open(name, "w") as file:  # which has no date, so that the bytes repeat
                file.write(part.encode())
        with io.TextIOWrapper(archive.open("xl/sheet.xml", "w"), "utf-8") as sheet:
            sheet.write(f'<worksheet xmlns="{_SHEET}"><sheetData>')
            sheet.write(f"<row>{''.join(map(label, (table.index.name, *table.columns)))}</row>")
            for name, cells in _spelled(table, "<c><v>{}</v></c>"):
                sheet.write(f"<row>{label(name)}{''.join(cells)}</row>")
            sheet.write("</sheetData></worksheet>")
    return content.getvalue()


def _spelled(table: pd.DataFrame, form: str) -> Iterator[tuple[Any, list[str]]]:
    """Each row's label and cells. Only 10,001 cells can occur, so each is spelled once."""
    cells = np.array([form.format(number / 10_000) for number in range(10_001)], dtype=object)
    numbers = np.rint(10_000 * table.to_numpy()).astype(np.int16)
    for name, row in zip(table.index, numbers, strict=True):
        yield name, cells[row].tolist()
