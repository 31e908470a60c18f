#!/bin/bash
# The launcher reads ~/.bashrc before each command. After this, `ray` and `fpsp` are the node's, and join its cluster.
set -eu
line='export PATH=~/fpsp-node/.venv/bin:$PATH RAY_ADDRESS=auto RAY_AUTH_MODE=token # fpsp-node'
grep -qsxF "$line" ~/.bashrc || printf '\n%s\n' "$line" >>~/.bashrc
