from pathlib import Path

from torch_stden.cli.inspect import main

CASES = Path(__file__).parent / "cases"


def test_inspect_shows_how_the_file_was_understood(capsys):
    main([str(CASES / "wide-with-status-and-row-number/input.csv")], stamp="end")
    facts = {line[:16].strip(): line[16:] for line in capsys.readouterr().out.splitlines()}
    assert facts["Layout"].startswith("wide") and facts["Time from"] == "'Datetime'"
    assert facts["Values from"] == "'801 (North)', '802 (South)'"
    assert facts["Skipped"] == "'Number', '801-status', '802-status'"
    assert facts["Stamps"].startswith("close their period")
    assert facts["First readings"] == "'801 (North)' from 2023-03-13 23:00:00: 186, 109, 294"
