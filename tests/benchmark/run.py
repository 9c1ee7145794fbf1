"""Time regcli beside its peers, each as a whole process, in turns. Prints a Markdown table.

python tests/benchmark/run.py [SUITE] [-k WORD] [--runs N] [--folder DIR]

Needs bash, the `test` extra and, for the R peers, Rscript with data.table, MASS, glmnet, quantreg and
fixest. The polars and fereg peers run if polars-ds and fereg are installed.
"""

import argparse
import re
import shlex
import shutil
import statistics
import subprocess
import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path

from datasets import as_parquet, as_small_files, generate
from jobs import SUITES

REGCLI = shlex.quote(shutil.which("regcli") or "regcli")
# A child's peak memory starts from its parent's, so a small process does the measuring.
MEASURE = """
import resource, subprocess, sys, time
began = time.perf_counter()
subprocess.run(["bash", "-c", sys.argv[1]], stdout=subprocess.DEVNULL, check=True)
print(time.perf_counter() - began, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def measure(command):
    """Seconds, and peak megabytes."""
    done = subprocess.run([sys.executable, "-c", MEASURE, command], capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{command}\n{done.stderr}")
    seconds, peak = map(float, done.stdout.split())
    return seconds, peak * (1 if sys.platform == "darwin" else 1024) / 1e6


def has_r_packages(script):
    packages = {name for pair in re.findall(r"library\(([\w.]+)\)|(\w+)::", script) for name in pair if name}
    loading = "; ".join(["1", *(f"library({name})" for name in packages)])
    return (
        shutil.which("Rscript")
        and not subprocess.run(["Rscript", "-e", loading], capture_output=True).returncode
    )


def contenders(job, folder):
    files = {"DATA": generate(folder, job.kind, job.rows, job.features), "MODEL": folder / "model.json"}
    if job.test_rows:
        files["TEST"] = generate(folder, job.kind, job.test_rows, job.features, seed=1)
    if "PARQUET" in job.command:
        files["PARQUET"] = as_parquet(files["DATA"])
    if "PARTS" in job.command:
        files["PARTS"] = as_small_files(files["DATA"])
    if "MODEL" in job.command:
        training = files["DATA"] if job.fit_options else generate(folder, job.kind, 5000, job.features)
        measure(f"{REGCLI} fit {training} {job.fit_options} -o {files['MODEL']}")

    def filled(text):
        for name, path in files.items():
            text = text.replace(name, str(path))
        return text

    commands = {"regcli": f"{REGCLI} {filled(job.command)}"}
    if job.python:
        commands["Python"] = shlex.join([sys.executable, "-c", filled(job.python)])
    if job.polars and find_spec("polars_ds"):
        commands["polars"] = shlex.join([sys.executable, "-c", filled(job.polars)])
    if job.fereg and find_spec("fereg"):
        commands["fereg"] = shlex.join([sys.executable, "-c", filled(job.fereg)])
    if job.r and has_r_packages(job.r):
        commands["R"] = shlex.join(["Rscript", "-e", filled(job.r)])
    return commands


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("suite", nargs="?", default="targets", choices=SUITES)
    parser.add_argument("-k", default="", help="only jobs whose name has this word")
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--folder", type=Path, default=Path(tempfile.gettempdir()) / "regcli-benchmark")
    options = parser.parse_args()
    options.folder.mkdir(exist_ok=True)
    print("| Job | Rows × features | regcli | Memory | Fastest peer | Lead |\n|---|---|--:|--:|--:|--:|")
    for job in (job for job in SUITES[options.suite] if options.k in job.name):
        commands = contenders(job, options.folder)
        rounds = [{name: measure(command) for name, command in commands.items()} for _ in range(options.runs)]
        seconds = {name: statistics.median(turn[name][0] for turn in rounds) for name in commands}
        ours, peak = seconds.pop("regcli"), max(turn["regcli"][1] for turn in rounds)
        peer = min(seconds, key=seconds.get, default=None)
        cells = [job.name, f"{job.rows:,} × {job.features:,}", f"{ours:.2f} s", f"{peak:.0f} MB"]
        cells += [f"{peer} {seconds[peer]:.2f} s", f"{seconds[peer] / ours:.2f}×"] if peer else ["", ""]
        print("|", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
