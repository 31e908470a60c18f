# A lab's own Linux machines, over SSH. Fill in `provider` and `auth`. Then, from this folder:
#   ray up lab.yaml --disable-usage-stats
# docs/cluster.md says what the machines need, and has the whole trip.
cluster_name: fpsp-lab
auth_mode: token # no security group guards Ray's ports here

provider:
  type: local
  head_ip: HEAD_ADDRESS
  worker_ips: [WORKER_ADDRESS]
auth:
  ssh_user: USER
  ssh_private_key: ~/.ssh/fpsp-lab # Ray copies it to the head, so make one for this purpose

# One by one, because Ray reads every file under a mount to hash it, even those that it does not send.
file_mounts:
  ~/fpsp-node/fpsp_ray: fpsp_ray
  ~/fpsp-node/sweeps: sweeps
  ~/fpsp-node/nodes: nodes
  ~/fpsp-node/pyproject.toml: pyproject.toml
  ~/fpsp-node/README.md: README.md
rsync_exclude: [__pycache__]

setup_commands:
  - bash ~/fpsp-node/nodes/install.sh python3 # 3.11 to 3.14, and the same version on every machine
  - bash ~/fpsp-node/nodes/enrol.sh
head_start_ray_commands:
  - bash ~/fpsp-node/nodes/start.sh --head --port=6379 --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - bash ~/fpsp-node/nodes/start.sh --address=$RAY_HEAD_IP:6379
