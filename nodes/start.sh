#!/bin/bash
# start.sh OPTION...: restarts Ray on this node.
set -eu

# The address that the launcher came in by is the one that the other nodes know, whatever else the machine has.
read -r _ _ address _ <<<"$SSH_CONNECTION"
# Data-parallel training would go by the host's name, which Debian and Ubuntu resolve to loopback.
read -r _ interface _ < <(ip -oneline address show to "$address")
export GLOO_SOCKET_IFNAME=$interface NCCL_SOCKET_IFNAME="=$interface"

# Under the default autoscaler, `ray up` of a lab's machines succeeds and no worker ever joins.
export RAY_enable_autoscaler_v2=0
# With statistics off, Ray still posts one report unless it has nowhere to send it.
export RAY_USAGE_STATS_REPORT_URL=
unset RAY_ADDRESS

# Ray would count cards on which torch cannot compute. On AWS, `resources` in cluster.yaml overrides this.
gpus=$(python -c 'from fpsp_ray.cluster.start import local_gpus; print(local_gpus())')

ulimit -Sn hard
ray stop
ray start --node-ip-address="$address" --num-gpus="$gpus" --disable-usage-stats "$@"
