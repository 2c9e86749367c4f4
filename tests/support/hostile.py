"""A small sweep whose names all contain markup, path separators or formulas."""

from emulators.tables import read_ensemble
from tests.support import synthetic
from training.fitting import cross_validate

SCRIPT = "</script><script>window.broken=1</script>"
IMAGE = "<img src=x onerror='window.broken=1'>"
SWEEP = f"a/b|'c' {IMAGE}"
EMULATORS = f"../{SCRIPT}", '=1+1|"x" [a](b) 100%'
SECTORS = {"heat": f"heat & {IMAGE}", "sea": "__proto__"}


def run_hostile_sweep():
    drivers, impacts = synthetic.build_tables()
    names = {"sector": SECTORS, "region": {"north": "NA", "south": "<!--"}, "gcm": {"hot": IMAGE}}
    ensemble = read_ensemble([table.replace(names) for table in drivers], impacts.replace(names))
    config = {
        "name": SWEEP,
        "source": SCRIPT,
        "inputs": ["global_temperature"],
        "variables": {"global_temperature": {"relative_to": [2001, 2005]}},
        "emulators": dict(zip(EMULATORS, [{"form": "ols1"}, {"form": "ols2"}], strict=True)),
        "comparisons": {IMAGE: list(EMULATORS)},
        "cv": ["gcm", "rcp"],
    }
    return cross_validate(ensemble, config)
