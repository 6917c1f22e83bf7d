"""Making a ledger loads no data-frame library, and leaves the program's own imports as they would have been."""

import subprocess
import sys

import pytest

MAKE = """
import sys
from earmark.ledger.store.writer import LogWriter
finders = list(sys.meta_path)
LogWriter(sys.argv[1]).close()
assert sys.meta_path == finders
"""
USE = """
import numpy, sqlite_utils
table = sqlite_utils.Database(memory=True)["t"].create({"n": numpy.int8})
assert table.columns_dict == {"n": int}
"""


@pytest.mark.parametrize(
    "program",
    [
        MAKE + "assert not {'numpy', 'pandas'} & set(sys.modules)" + USE,
        USE + MAKE + "assert sys.modules['sqlite_utils'] is sqlite_utils",
    ],
    ids=["imported later", "imported earlier"],
)
def test_a_program_has_a_whole_sqlite_utils_of_its_own(tmp_path, program):
    subprocess.run([sys.executable, "-c", program, tmp_path / "ledger.sqlite"], check=True)
