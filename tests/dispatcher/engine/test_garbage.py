import gc

import anyio
import pytest

from earmark.dispatcher.engine.garbage import OBJECTS_BETWEEN_COLLECTIONS as RAISED
from earmark.dispatcher.engine.garbage import rarer_collections
from earmark.dispatcher.engine.service import open_dispatcher


@pytest.fixture(autouse=True)
def _restore_thresholds():
    before = gc.get_threshold()
    yield
    gc.set_threshold(*before)


@pytest.mark.parametrize(("own", "meanwhile"), [(700, RAISED), (0, 0), (RAISED + 1, RAISED + 1)])
def test_a_program_has_its_own_thresholds_back_even_after_an_error(tmp_path, own, meanwhile):
    async def fail():
        async with open_dispatcher(tmp_path / "ledger.sqlite", {}):
            assert gc.get_threshold()[0] == meanwhile
            raise KeyError

    gc.set_threshold(own, 11)
    with pytest.raises(KeyError):
        anyio.run(fail)
    assert gc.get_threshold()[:2] == (own, 11)


def test_a_threshold_that_is_set_meanwhile_stands():
    gc.set_threshold(700)
    with rarer_collections():
        gc.set_threshold(900)
    assert gc.get_threshold()[0] == 900


def test_dispatchers_may_close_in_the_order_that_they_opened():
    gc.set_threshold(700)
    both = rarer_collections(), rarer_collections()
    for one in both:
        one.__enter__()
    for one in both:
        one.__exit__(None, None, None)
    assert gc.get_threshold()[0] == 700
