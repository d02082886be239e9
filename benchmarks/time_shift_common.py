"""Data and the call to Leaspy that the time-shift benchmarks share."""

import hashlib
import json
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

PAQUID_MAXIMA = {"MMSE": 30, "BVRT": 15, "IST": 40}


def read_paquid(path):
    """Return PAQUID's visits, with each score turned to rise from 0 to 1."""
    table = pd.read_csv(path)
    for name, maximum in PAQUID_MAXIMA.items():
        table[name] = 1 - table[name] / maximum
    return table.dropna(subset=list(PAQUID_MAXIMA), how="all").reset_index(drop=True)


def split_paquid(table, seed):
    """Return half of the subjects, and the others' earlier visits and last visits."""
    chosen = np.random.default_rng(seed).permutation(table.subject.unique())[:250]
    train, rest = table[table.subject.isin(chosen)], table[~table.subject.isin(chosen)]
    rest = rest[rest.groupby("subject").time.transform("size") > 1]
    is_last = rest.time == rest.groupby("subject").time.transform("max")
    return train, rest[~is_last], rest[is_last]


def run_leaspy(python, scores, tables, options, cache=None):
    """Run time_shift_leaspy.py on tables named train, history and future."""
    texts = {
        name: table[["subject", "time", *scores]].to_csv(
            index=False, header=["ID", "TIME", *scores]
        )
        for name, table in tables.items()
    }
    key = hashlib.sha256(json.dumps([texts, options]).encode()).hexdigest()[:16]
    with tempfile.TemporaryDirectory() as folder:
        saved = Path(cache or folder) / f"leaspy-{key}.json"
        if not saved.exists():
            command = [python, str(Path(__file__).with_name("time_shift_leaspy.py"))]
            for name, text in texts.items():
                path = Path(folder) / f"{name}.csv"
                path.write_text(text)
                command += [str(path)] if name == "train" else [f"--{name}={path}"]
            command += [f"--{name}={value}" for name, value in options.items()]
            done = subprocess.run(command, capture_output=True, text=True, cwd=folder)
            if done.returncode:
                raise RuntimeError(f"Leaspy failed:\n{done.stderr}")
            saved.parent.mkdir(parents=True, exist_ok=True)
            saved.write_text(done.stdout)
        return json.loads(saved.read_text())
