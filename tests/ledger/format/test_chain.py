"""A chain gives every sound event before it names a bad one."""

import pytest

from earmark.ledger.errors import BrokenLog
from earmark.ledger.format.chain import GENESIS, check_chain, link, read_ahead

AT = "2027-01-01T00:00:00.000Z"


@pytest.mark.parametrize("altered", [1, 2, 1500, 3000])
def test_every_event_before_an_altered_one_is_read_once(altered):
    rows, head = [], GENESIS
    for seq in range(1, 3001):
        body = b'{"attempt":%d}' % seq
        head = link(head, "study", "dispatched", AT, body)
        rows.append((seq, "dispatched", AT, body + b" " * (seq == altered), head, None))
    read = []

    with pytest.raises(BrokenLog, match=f"event {altered} "):
        read.extend(entry.seq for entry in read_ahead(check_chain("study", rows)))

    assert read == list(range(1, altered))
