"""Uploads that are packed, or too long for what is asked."""

import bz2
import gzip
import lzma

import pytest

from tests.helpers.members import members
from tests.serve.test_limits import ask


@pytest.mark.parametrize(("ending", "packing"), [("gz", gzip), ("bz2", bz2), ("xz", lzma)])
def test_a_packed_upload_is_answered_in_the_format_within(ending, packing):
    content = packing.compress(members(3).write_json().encode())
    answer = ask("POST", f"/predict/file?name=members.json.{ending}", content=content)
    assert [row["número"] for row in answer.json()] == [0, 1, 2]
