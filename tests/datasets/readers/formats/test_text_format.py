"""Tests of text decoding."""

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from bench.datasets.readers.formats.text import decode_text


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "cp1252", "utf-16"])
@pytest.mark.parametrize("site", ["Köln", "Liège", "São Paulo", "Århus", "Ü", "O’Hare – 3 µT", "A"])
def test_decode_text_reads_excel_encodings(encoding, site):
    for row_count in (0, 1, 2, 400):
        text = "subject;path;site\r\n" + "1;1.csv;Ghent\r\n" * row_count + f"2;2.csv;{site}\r\n"
        assert decode_text(text.encode(encoding)) == text


@settings(max_examples=150)
@given(
    site=st.text(st.characters(categories=["L", "M", "N", "P", "S", "Zs"])),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
)
@example(site="北京", encoding="utf-8")
def test_decode_text_reads_unicode_in_any_script(site, encoding):
    text = f"subject\tsite\n1\tZürich\n2\t{site}\n"
    assert decode_text(text.encode(encoding)) == text
