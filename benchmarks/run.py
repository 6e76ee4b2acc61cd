"""Run every timing, each beside its peer, and print the tables.

    python benchmarks/run.py -device cuda --steps 3:2d 4:3d_fullres

The benchmarks make their own inputs. --steps adds preprocessed data sets and configurations of yours, on which all
trainers are timed. The peers are needed: pip install '.[benchmark]'
"""

import argparse
import subprocess
import sys
from pathlib import Path

from workflow import METHODS, SIZES


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("-device", default="cuda")
    parser.add_argument("--steps", nargs="*", default=[], metavar="ID:CONFIG")
    parser.add_argument("--skip", nargs="*", default=[], metavar="SCRIPT", help="such as pool_size")
    options = parser.parse_args()
    device = ["-device", options.device]
    trainers = ["-tr", *(f"nnUNetTrainer{method}" for method in METHODS)]
    calls = [["help"], *(["workflow", size, *device] for size in SIZES)]
    for dataset, configuration in (pair.split(":") for pair in options.steps):
        chosen = ["-d", dataset, "-c", configuration]
        calls += [["step", *chosen, *device, *trainers, "--literal", "--validation"]]
        calls += [["profile_cpu", *chosen]] * (options.device == "cpu")
    calls += [[script, *device] for script in ("prediction", "sliding_window", "crf", "networks")]
    calls += [["evaluation"], ["conversion"], ["pool_size", "200", "2000", "20000"]]
    failed = []
    for script, *arguments in (call for call in calls if call[0] not in options.skip):
        print("\n##", script, *arguments, flush=True)
        if subprocess.run([sys.executable, Path(__file__).with_name(f"{script}.py"), *arguments]).returncode:
            failed.append(script)
    if failed:
        sys.exit(f"Failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()
