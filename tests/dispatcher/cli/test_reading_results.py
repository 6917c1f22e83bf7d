"""A rehearsal is read with --rehearsal, and is never taken for the real experiment."""

from tests.support import Study, flat


def test_a_rehearsal_is_read_only_when_it_is_asked_for(tmp_path):
    with flat("0.001") as market:
        study = Study(tmp_path, market, figures={"clarity": {"statistic": "mean"}})
        assert "no rehearsal of 'study'" in study.cli("scores", study.id, "--rehearsal", exit_code=2).output
        study.cli("run", study.path, "--simulate")
        assert "add --rehearsal" in study.cli("scores", study.id, exit_code=2).output
        assert "needs the id" in study.cli("status", "--rehearsal", exit_code=2).output
        study.run()
    assert study.json("status", study.id, "--rehearsal")["simulated"]
    assert not study.json("status", study.id)["simulated"]
    assert "rehearsed" not in study.cli("log", study.id, "--attempt", "99", exit_code=2).output
    printed = study.cli("report", study.id, "--out", tmp_path / "report").stdout
    assert "clarity Value Interval n Missing all 4 " in " ".join(printed.split())
