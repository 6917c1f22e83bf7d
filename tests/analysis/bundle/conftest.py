import shutil

import pytest

from earmark import analysis
from tests.golden.study import conduct, marketplace
from tests.support import KEY


@pytest.fixture(scope="session")
def harbour(tmp_path_factory):
    """A finished study, with its export at `.bundle`. Tests change neither."""
    with pytest.MonkeyPatch.context() as patch, marketplace() as market:
        patch.setenv("MARKET_KEY", KEY)
        study = conduct(tmp_path_factory.mktemp("harbour"), market)
    study.bundle = study.folder / "published"
    analysis.export(study.id, study.bundle, ledger=study.ledger, sqlite=True)
    return study


@pytest.fixture
def copy(harbour, tmp_path):
    return shutil.copytree(harbour.bundle, tmp_path / "copy")
