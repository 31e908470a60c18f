#!/bin/bash
# install.sh PYTHON [EXTRAS]: installs the copy of the checkout that `ray up` sent, at the pinned versions.
set -eu
cd "$(dirname "$0")/.."

# Machines that share a home take turns.
exec 9>install.lock
flock 9

"$1" -m venv .venv
.venv/bin/python -m pip install --progress-bar off --constraint nodes/constraints.txt --editable ".${2-}"
