"""Run the commands that `--and` separates at the same time, and fail if any of them fails."""

import subprocess
import sys
from itertools import groupby

groups = groupby(sys.argv[1:], lambda argument: argument == "--and")
processes = [subprocess.Popen(list(group)) for is_separator, group in groups if not is_separator]
failed_commands = [process.args[0] for process in processes if process.wait()]
sys.exit(f"Failed: {', '.join(failed_commands)}" if failed_commands else 0)
