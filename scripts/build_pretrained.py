"""Rebuild the pretrained emulators from the configurations in `training/configs/pretrained/`.

Each configuration lists candidates. The one with the best cross-validated score ships, and its
card records the scores of all candidates.
"""

import argparse
from dataclasses import replace
from pathlib import Path

from emulators import Emulator, pretrained
from training.config.sweep import BUILT_IN_DIRECTORY, read_config
from training.sweeps.execution import execute_plan
from training.sweeps.plan import plan_sweep
from training.sweeps.summary import describe_result
from training.workflows.sweep.data import read_data

CONFIGS = {path.stem: path for path in sorted((BUILT_IN_DIRECTORY / "pretrained").glob("*.yaml"))}


def build_emulator(name: str, data_directory: Path) -> Emulator:
    """Return a configuration's best candidate. Its paths are relative to `data_directory`."""
    config, _ = read_config(CONFIGS[name])
    result = execute_plan(plan_sweep(config, read_data(config, data_directory)))
    print(f"\n{name}, in {result.seconds:.0f} s\n{describe_result(result)}", flush=True)
    scores = result.ranking.set_index("emulator")["score"]
    best_emulator = result.emulators[scores.index[0]]
    return replace(
        best_emulator, card={**best_emulator.card, "name": name, "candidates": scores.to_dict()}
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the validation data directory, with gcam/")
    parser.add_argument("--only", nargs="+", choices=CONFIGS, default=CONFIGS, metavar="NAME")
    parser.add_argument("--out", type=Path, default=pretrained.DIRECTORY, metavar="DIR")
    arguments = parser.parse_args()
    for name in arguments.only:
        build_emulator(name, arguments.data).save(arguments.out / f"{name}.emu")


if __name__ == "__main__":
    main()
