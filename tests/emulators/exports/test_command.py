from pathlib import Path

import pytest

from emulith.cli import main
from tests.support import export_cases as cases


@pytest.mark.parametrize("to", ["c", "julia", "pyomo"])
def test_header_documents_inputs_and_targets(to):
    cases.get_emulator("window").save("window.emu")
    assert (
        main(["export", "window.emu", "--to", to, "--out", "new/code.txt", "--region", "south"])
        == 0
    )
    header = Path("new/code.txt").read_text().split("\n\n")[0]
    expected_phrases = [
        "billion US$2005",
        "2001-2005",
        "First year: 2001",
        "3 years before",
        "gdp[south]: 0 to",
    ]
    expected_phrases += ["% of GDP; sign: loss; at least -0.1", "sea, south", "Source:"]
    assert [phrase for phrase in expected_phrases if phrase not in header] == []
    assert "north" not in header


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--out a.txt", "identifies no export format"),
        ("--out a.c --to julia", "wrong suffix"),
        ("--out other.emu --to c", "wrong suffix"),
        ("--out a.csv", "Only polynomials"),
        ("--out a.c --sector hat", "Did you mean 'heat'"),
        ("--out a.c --unit K", "cannot be converted"),
    ],
)
def test_invalid_options_print_error_and_write_nothing(options, message, capsys):
    cases.get_emulator("mlp").save("mlp.emu")
    assert main(["export", "mlp.emu", *options.split()]) == 1
    assert message in capsys.readouterr().err
    assert [path.name for path in Path().iterdir()] == ["mlp.emu"]
