"""Print the licences of the crates and fonts that are linked into the program."""

import json
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

TARGETS = ["x86_64-unknown-linux-gnu", "aarch64-unknown-linux-gnu", "x86_64-pc-windows-gnu"]
LICENCE_NAMES = ("licen", "copying", "notice", "unlicense", "ofl")


def cargo(*arguments: str) -> str:
    return subprocess.check_output(["cargo", *arguments, "--locked"], text=True)


def licence_files(folder: Path, pattern: str) -> list[Path]:
    found = (path for path in folder.glob(pattern) if path.is_file())
    return sorted(path for path in found if any(n in path.name.lower() for n in LICENCE_NAMES))


def main() -> None:
    targets = [f"--target={target}" for target in TARGETS]
    tree = cargo("tree", "--edges=normal,no-proc-macro", "--prefix=none", *targets)
    linked = {tuple(line.split()[:2]) for line in tree.splitlines()}
    platforms = [f"--filter-platform={target}" for target in TARGETS]
    packages = json.loads(cargo("metadata", "--format-version=1", *platforms))["packages"]

    users_of: dict[str, list[str]] = defaultdict(list)
    for package in packages:
        name, version = package["name"], package["version"]
        if package["source"] is None or (name, f"v{version}") not in linked:
            continue
        print(f"{name} {version}: {package['license']}")
        for path in licence_files(Path(package["manifest_path"]).parent, "*"):
            users_of[path.read_text(encoding="utf-8", errors="replace").strip()].append(name)
    fonts = licence_files(Path("crates"), "*/src/**/*")
    if not fonts:
        sys.exit("the licence of the plots' font is not under crates/*/src")
    for path in fonts:
        users_of[path.read_text(encoding="utf-8").strip()].append(str(path.parent))
    for text, users in users_of.items():
        sys.stdout.write(f"\n{'=' * 79}\n{', '.join(users)}\n\n{text}\n")


if __name__ == "__main__":
    main()
