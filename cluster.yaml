# A head on AWS, and GPU workers that start when a sweep needs them. From this folder:
#   ray up cluster.yaml --disable-usage-stats
# docs/cluster.md has the whole trip. This file has run against a mock of EC2, and not on real AWS.
cluster_name: fpsp
auth_mode: token
max_workers: 4
idle_timeout_minutes: 10 # for workers; the head runs until `ray down`

# Ray makes the security group: SSH from outside, and everything else only between the nodes.
provider:
  type: aws
  region: us-west-2
  cache_stopped_nodes: false # a stopped node's disk is still billed
auth:
  ssh_user: ubuntu

# A sweep learns what the cluster can grow to from `resources`, so change them together with InstanceType.
head_node_type: head
available_node_types:
  head:
    resources: {CPU: 6} # of 8; the sweep's driver needs the rest
    node_config:
      InstanceType: m6i.2xlarge
      # AWS's Ubuntu 24.04 with NVIDIA's driver, in any region.
      ImageId: &image resolve:ssm:/aws/service/deeplearning/ami/x86_64/base-oss-nvidia-driver-gpu-ubuntu-24.04/latest/ami-id
      BlockDeviceMappings:
        - {DeviceName: /dev/sda1, Ebs: {VolumeSize: 300, VolumeType: gp3}}
  gpu:
    min_workers: 0
    max_workers: 4
    resources: {CPU: 4, GPU: 1}
    node_config:
      InstanceType: g5.xlarge
      ImageId: *image
      BlockDeviceMappings:
        - {DeviceName: /dev/sda1, Ebs: {VolumeSize: 150, VolumeType: gp3}}

# One by one, because Ray reads every file under a mount to hash it, even those that it does not send.
file_mounts:
  ~/fpsp-node/fpsp_ray: fpsp_ray
  ~/fpsp-node/sweeps: sweeps
  ~/fpsp-node/nodes: nodes
  ~/fpsp-node/pyproject.toml: pyproject.toml
  ~/fpsp-node/README.md: README.md
rsync_exclude: [__pycache__]

initialization_commands:
  - cloud-init status --wait; sudo apt-get update -q && sudo apt-get install -qy -o DPkg::Lock::Timeout=600 python3-venv
setup_commands:
  - bash ~/fpsp-node/nodes/install.sh python3 "[aws]"
  - bash ~/fpsp-node/nodes/enrol.sh
head_setup_commands:
  - python ~/fpsp-node/nodes/pin_image.py ~/ray_bootstrap_config.yaml
head_start_ray_commands:
  - bash ~/fpsp-node/nodes/start.sh --head --port=6379 --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - bash ~/fpsp-node/nodes/start.sh --address=$RAY_HEAD_IP:6379
