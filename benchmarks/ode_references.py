"""Published fits of dosed, partly observed and stiff systems, from no starting values.

python benchmarks/ode_references.py --seeds 3
python benchmarks/ode_references.py --only phenobarbital warfarin --verbose
"""

import argparse
import time
from pathlib import Path

import numpy as np
import pandas as pd

from biosym.ode import fit_ode

DATA = Path(__file__).resolve().parents[2] / "shared/data/dynamics"
ORAL = {"A": "-ka*A", "C": "ka*A/V - CL/V*C"}
SIR = {"S": "-b*S*I/N", "I": "b*S*I/N - g*I"}


def cases(data: Path) -> dict[str, tuple[dict, pd.DataFrame, dict, dict[str, float]]]:
    """Each one's equations, table and options, and its reference values by formula."""

    def read(name: str) -> pd.DataFrame:
        return pd.read_csv(data / f"{name}.csv")

    infants = {
        "time": "TIME",
        "subject": "ID",
        "observe": {"DV": "A/V"},
        "doses": {"A": "AMT"},
        "noise": "constant",
    }
    oral = {"time": "TIME", "observe": {"DV": "C"}, "doses": {"A": "AMT"}}
    theophylline, antibody = read("theo_md"), read("nimotuzumab")
    pooled = {"time": "time", "noise": "pooled"}
    case_43 = [45, 62, 121, 198, 291, 440, 571, 830, 1287, 1975, 2744, 4515]
    return {
        "phenobarbital": (
            {"A": "-CL/V*A"},
            read("pheno_sd"),
            infants,
            {"CL": np.exp(-5.093), "V": np.exp(0.343)},
        ),
        "phenobarbital-weight": (
            {"A": "-CL/V*A"},
            read("pheno_sd"),
            infants | {"covariates": ["WT", "APGR"]},
            {"CL_WT": 1.11, "V_WT": 0.920},
        ),
        "theophylline-pooled": (
            ORAL,
            theophylline,
            oral | {"run": "ID", "noise": "pooled"},
            {"ka": 1.357, "V": 31.8, "CL": 2.73},
        ),
        "theophylline-1": (
            ORAL,
            theophylline.query("ID == 1"),
            oral | {"noise": "pooled"},
            {"ka": 1.487, "V": 28.2, "CL": 1.92},
        ),
        "theophylline": (
            ORAL,
            theophylline,
            oral | {"subject": "ID", "random": ["ka", "CL"]},
            {"ka": 1.357, "V": 31.8, "CL": 2.73},
        ),
        "nimotuzumab-1": (
            {"C": "-CL/V*C"},
            antibody.assign(DV=np.exp(antibody.DV)).query("ID == 1"),
            oral | {"doses": {"C": "AMT/V"}, "noise": "pooled"},
            {"V": 1.181, "CL": 0.00777},
        ),
        "warfarin": (
            {
                "D": "-ktr*D",
                "A": "ktr*D - ka*A",
                "C": "ka*A/V - CL/V*C",
                "R": "kout*(R0*(1 - Emax*C/(EC50 + C)) - R)",
            },
            read("warfarin"),
            {
                "time": "time",
                "subject": "id",
                "observe": {"cp": "C", "pca": "R"},
                "doses": {"D": "amt"},
                "initial": {"R": "R0"},
                "bounds": {"Emax": (0, 1)},
            },
            {"V": 7.92, "CL": 0.131, "kout": 0.055, "EC50": 1.01},
        ),
        "focus-d": (
            {"parent": "-k*parent", "m1": "f*k*parent - km*m1"},
            read("focus_D"),
            pooled | {"initial": {"m1": 0}},
            {"k": 0.0987, "f": 0.5145, "km": 0.00526},
        ),
        "schaefer": (
            {
                "parent": "-k*parent",
                "A1": "fA*k*parent - kA*A1",
                "B1": "fB*k*parent - kB*B1",
                "C1": "(1 - fA - fB)*k*parent - kC*C1",
                "A2": "fA2*kA*A1 - kA2*A2",
            },
            read("schaefer07"),
            pooled | {"initial": dict.fromkeys(["A1", "B1", "C1", "A2"], 0)},
            {"fB": 0.196, "kB": 0.0186, "kC": 0.0617},
        ),
        "pinene": (
            {
                "pinene": "-(k1 + k2)*pinene",
                "dipentene": "k1*pinene",
                "allo": "k2*pinene - (k3 + k4)*allo + k5*dimer",
                "pyronene": "k3*allo",
                "dimer": "k4*allo - k5*dimer",
            },
            read("pinene"),
            pooled
            | {"initial": {"pinene": 100} | dict.fromkeys(["dipentene", "allo", "pyronene", "dimer"], 0)},
            {"k1": 5.926e-5, "k2": 2.963e-5, "k3": 2.047e-5, "k4": 27.45e-5, "k5": 4.00e-5},
        ),
        "ebola": (
            SIR | {"R": "g*I"},
            read("ebola_sl").query("year < 2015.4"),
            {
                "time": "week",
                "observe": {"confirmed": "increase(R)"},
                "initial": {"S": "N - I0", "I": "I0"},
                "noise": "negative_binomial",
            },
            {"b - g": 0.204},
        ),
        "tumours": (
            {"V": "(alpha - beta*log(V))*V"},
            read("tumour_breast"),
            {"time": "Time", "subject": "ID", "initial": {"V": 1}, "t0": 0},
            {"alpha": 0.58, "beta": 0.072},
        ),
        "epidemic": (
            SIR,
            pd.DataFrame({"day": range(12), "I": case_43}),
            {"time": "day", "fixed": {"N": 1.4e9}, "initial": {"S": "N"}},
            {"b - g": 0.41},
        ),
    }


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--data", type=Path, default=DATA)
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--only", nargs="+")
    parser.add_argument("--verbose", action="store_true")
    options = parser.parse_args()
    fit_ode({"x": "-k*x"}, np.exp(-np.arange(5.0)), np.arange(5.0))  # compiles, off the clock
    for name, (equations, table, given, reference) in cases(options.data).items():
        for seed in range(options.seeds if name in (options.only or [name]) else 0):
            began = time.process_time()
            system = fit_ode(equations, table, seed=seed, progress=False, **given)
            seconds = time.process_time() - began
            values = {formula: system.derive(formula).value for formula in reference}
            found = "  ".join(f"{key} {x:.4g} ({x / reference[key] - 1:+.1%})" for key, x in values.items())
            print(f"{name:22}{seconds:6.2f} s  {system.noise:18}{found}", flush=True)
            if options.verbose:
                print(system, end="\n\n")


if __name__ == "__main__":
    main()
