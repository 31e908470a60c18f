"""Driving the machines of lab.sh from their laptop."""

import os
import shlex
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pytest
import yaml

CHECKOUT = Path(__file__).parents[2]
HEAD, WORKER = "10.77.0.2", "10.77.0.3"
TOOLS = "unshare", "nsenter", "ip", "ssh", "ssh-keygen", "/usr/sbin/sshd", "rsync", "uptime", "hostname"
FILE = "/tmp/home/lab.yaml"
SPACES = {"net": "net", "mount": "mnt", "uts": "uts", "pid": "pid_for_children"}
PATIENCE_SECONDS = 600


@dataclass(frozen=True)
class Lab:
    pid: int
    disks: Path

    def home(self, machine: str) -> Path:
        return self.disks / machine / "home"

    def run(self, command: str, status: int = 0) -> str:
        """A shell command on the laptop, in the checkout."""
        spaces = [f"--{flag}=/proc/{self.pid}/ns/{name}" for flag, name in SPACES.items()]
        done = subprocess.run(
            ["nsenter", *spaces, "bash", "-c", f"cd {shlex.quote(str(CHECKOUT))} && {command}"],
            env={"HOME": "/tmp/home", "PATH": f"{sys.prefix}/bin:{os.environ['PATH']}", "PYTHONPATH": str(CHECKOUT)},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=PATIENCE_SECONDS,
        )
        assert done.returncode == status, done.stdout
        return done.stdout

    def ray(self, verb: str, *arguments: str, status: int = 0) -> str:
        return self.run(shlex.join(["ray", verb, FILE, *arguments]), status)


def lab_file(head_cpus: int, worker_cpus: int) -> str:
    """lab.yaml with our addresses and key. There is no package index here, so nodes borrow the test's packages."""
    config = yaml.safe_load((CHECKOUT / "lab.yaml").read_bytes())
    config["provider"] |= {"head_ip": HEAD, "worker_ips": [WORKER]}
    config["auth"] = {"ssh_user": "lab", "ssh_private_key": "/run/key"}
    config["setup_commands"][0] = f"ln -sfn {shlex.quote(sys.prefix)} ~/fpsp-node/.venv"
    for kind, cpus in {"head": head_cpus, "worker": worker_cpus}.items():
        line = f"""export PYTHONPATH=~/fpsp-node RAY_OVERRIDE_RESOURCES='{{"CPU": {cpus}, "GPU": 0}}'"""
        config[f"{kind}_setup_commands"] = [f"echo {shlex.quote(line)} >> ~/.bashrc"]
    return yaml.safe_dump(config)


@contextmanager
def machines(disks: Path) -> Iterator[Lab]:
    if missing := [tool for tool in TOOLS if not shutil.which(tool)]:
        pytest.skip(f"two nodes on one machine need {', '.join(missing)}")
    if (os.cpu_count() or 1) < 2:
        pytest.skip("the one-machine run of train.workers=2 needs two CPUs")
    unshare = ["unshare", "--net", "--uts", "--pid", "--fork", "--mount-proc", "--kill-child"]
    if os.geteuid() or subprocess.run([*unshare, "true"], capture_output=True).returncode:
        pytest.skip("two nodes on one machine need root, and the right to make namespaces")
    script = ["bash", Path(__file__).with_suffix(".sh"), disks, CHECKOUT, sys.prefix, sys.base_prefix]
    with subprocess.Popen([*unshare, *script], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout.readline() == "ready\n"
        yield Lab(process.pid, disks)
