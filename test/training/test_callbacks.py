import sys


def test_a_terminal_gets_one_bar_for_the_whole_fit(quick, data, capsys, monkeypatch):
    forecaster = quick(epochs=2, limit_train_batches=3, enable_progress_bar=True)
    forecaster.fit(data)
    assert "Training" not in capsys.readouterr().err
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    forecaster.fit(data)
    shown = capsys.readouterr().err
    assert " 3/6 " in shown and " 6/6 " in shown
