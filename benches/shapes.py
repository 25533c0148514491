"""Runs `pulsefold bench` in science 2 on every shape and both engines, and plots the stages.

    python benches/shapes.py target/release/pulsefold docs/performance.png

Needs a GPU, matplotlib, and 6 GiB of memory.
"""

import re
import subprocess
import sys

import matplotlib.pyplot as plt

ENGINES = {
    "GPU": (
        "--backend opencl",
        {"survey": 96, "short": 1000, "few-bins": 96, "long": 2},
    ),
    "One core": (
        "--backend cpu --threads 1",
        {"survey": 8, "short": 100, "few-bins": 8, "long": 2},
    ),
}
# Each is the start of the names that it gathers.
STAGES = ["whiten", "condition", "downsample", "fold, first", "fold, middle", "last pass"]
STAGES += ["fold and", "peaks"]


def bench(program: str, options: str) -> tuple[str, dict[str, float]]:
    """The device's name, and picoseconds for each profile bin by stage."""
    command = [program, "bench", "--science", "2", *options.split()]
    text = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    print(f"pulsefold bench {options}\n{text}", flush=True)
    millions = float(re.findall(r"([\d.]+) million profile bins", text)[0])
    times = re.findall(r"^  (\S.*?) +([\d.]+) ms$", text, re.MULTILINE)
    stages = {name: 1e3 * float(ms) / millions for name, ms in times}
    return text.splitlines()[0], stages


def main() -> None:
    program, picture = sys.argv[1:]
    figure, panels = plt.subplots(2, figsize=(8, 5), layout="constrained")
    for panel, (engine, (options, shapes)) in zip(panels, ENGINES.items(), strict=True):
        labelled = set()
        for shape, trials in shapes.items():
            device, times = bench(
                program, f"{options} --shape {shape} --trials {trials}"
            )
            left = 0.0
            for colour, stage in enumerate(STAGES):
                for name in (name for name in times if name.startswith(stage)):
                    label = None if name in labelled else name
                    labelled.add(name)
                    width = times[name]
                    panel.barh(shape, width, left=left, color=f"C{colour}", label=label)
                    left += width
            panel.set_title(f"{engine}: {device}", loc="left", fontsize="medium")
        panel.invert_yaxis()
        panel.set_xlabel("picoseconds for each profile bin")
        panel.legend(fontsize="small", loc="center left", bbox_to_anchor=(1, 0.5))
    figure.savefig(picture, dpi=100)


if __name__ == "__main__":
    main()
