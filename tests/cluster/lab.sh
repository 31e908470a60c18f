#!/bin/bash
# lab.sh DISKS KEPT...: a head, a worker and a laptop, each with a /tmp and a home of its own under DISKS.
# Runs as the first process of new network, pid and mount namespaces, which nothing can leave. They end with its input.
# KEPT are folders that must stay in sight even if they lie in /tmp.
set -eu
[ $$ = 1 ]
disks=$1
shift
mount -t tmpfs none /run
mkdir /run/sshd

# Everyone is root, under a name whose home is on the machine's own disk.
{ echo "lab:*:0:0::/tmp/home:/bin/bash"; cat /etc/passwd; } >/run/passwd
mount --bind /run/passwd /etc/passwd
ssh-keygen -q -t ed25519 -N "" -f /run/host_key
ssh-keygen -q -t ed25519 -N "" -f /run/key
cat >/run/sshd_config <<EOF
HostKey /run/host_key
AuthorizedKeysFile /run/key.pub
StrictModes no
PasswordAuthentication no
PidFile none
EOF

become() {
    local name=$1 disk=$2/$1 kept
    shift 2
    hostname "$name"
    # As Debian and Ubuntu have it, the host's own name is on loopback.
    printf '127.0.0.1 localhost\n127.0.1.1 %s\n' "$name" >"/run/$name.hosts"
    mount --bind "/run/$name.hosts" /etc/hosts
    mkdir -p "$disk/home"
    for kept; do
        if [[ $kept == /tmp/* ]]; then
            mkdir -p "$disk${kept#/tmp}"
            mount --bind "$kept" "$disk${kept#/tmp}"
        fi
    done
    mount --rbind "$disk" /tmp
    mount -t tmpfs none /dev/shm
    ip link set lo up
}
export -f become

ip link add lan type bridge
ip address add 10.77.0.1/24 dev lan
ip link set lan up
for node in head=10.77.0.2 worker=10.77.0.3; do
    name=${node%=*}
    ip netns add "$name"
    ip link add "to-$name" type veth peer name eth0 netns "$name"
    ip link set "to-$name" master lan up
    ip -n "$name" address add "${node#*=}/24" dev eth0
    ip -n "$name" link set eth0 up
    # `ray stop` ends every Ray process in sight, so each node has its own pids. The shell stays, to reap them.
    nsenter --net="/run/netns/$name" unshare --pid --fork --mount-proc --uts bash -ec \
        'become "$@"; /usr/sbin/sshd -D -e -f /run/sshd_config & wait' node "$name" "$disks" "$@" >"$disks/$name.log" 2>&1 &
    timeout 30 bash -c "until grep -qs listening '$disks/$name.log'; do sleep 0.1; done"
done
become laptop "$disks" "$@"
echo ready
read -r _ || true
