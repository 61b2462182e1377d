"""Run every benchmark in turn. All of them take about an hour; `--quick`, a few minutes."""

import subprocess
import sys
import time
from pathlib import Path

failed = []
for script in sorted(Path(__file__).parent.glob("*.py")):
    if script.name != Path(__file__).name and '"__main__"' in script.read_text():
        print(f"\n== {script.name}", flush=True)
        began_s = time.monotonic()
        if subprocess.run([sys.executable, script, *sys.argv[1:]]).returncode:
            failed.append(script.name)
        print(f"({time.monotonic() - began_s:.0f} s)", flush=True)
sys.exit(f"failed: {', '.join(failed)}" if failed else 0)
