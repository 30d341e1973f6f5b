#!/bin/bash
# Runs a command as root where a kubelet changes nothing of the host: in its own namespaces and cgroups.
# Processes, mounts and files end with the namespaces. Only the cgroups need removing.
set -euo pipefail

# The command's cgroups are below ours, so our limits hold for it too.
make_cgroups() {
  while IFS=: read -r _ controllers path; do
    hierarchy=${controllers#name=}
    parent=/sys/fs/cgroup/${hierarchy:-unified}$path
    [ -d "$parent" ] || continue
    mkdir "$parent/jobferry-$$"
    groups+=("$parent/jobferry-$$")
    if [ "$hierarchy" = cpuset ]; then
      cp "$parent/cpuset.cpus" "$parent/cpuset.mems" "$parent/jobferry-$$"
    fi
  done </proc/self/cgroup
}

remove_cgroups() {
  for group in "${groups[@]}"; do
    find "$group" -depth -type d -delete
  done
}

# Each hierarchy then shows our cgroup as its root.
mount_cgroups() {
  mount -t tmpfs tmpfs /sys/fs/cgroup
  while IFS=: read -r _ controllers _; do
    folder=/sys/fs/cgroup/${controllers#name=}
    case $controllers in
      '') ;;
      name=*) mount --mkdir -t cgroup -o "none,$controllers" cgroup "$folder" ;;
      *) mount --mkdir -t cgroup -o "$controllers" cgroup "$folder" ;;
    esac
  done </proc/self/cgroup
}

# The kubelet sets these unless it finds them set.
guard_kernel_settings() {
  mount --bind -o ro /proc/sys /proc/sys
  for setting in vm/overcommit_memory=1 kernel/panic=10 kernel/panic_on_oops=1; do
    file=$(mktemp)
    echo "${setting#*=}" >"$file"
    mount --bind "$file" "/proc/sys/${setting%=*}"
  done
}

if [ $$ != 1 ]; then
  [ "$(id -u)" = 0 ] || { echo "Real containers need root." >&2; exit 1; }
  [ -d /sys/fs/cgroup/memory ] || { echo "Real containers need a host with cgroup v1." >&2; exit 1; }
  groups=()
  trap remove_cgroups EXIT
  # The trap above must wait until the command has ended.
  trap exit INT TERM HUP
  make_cgroups
  (
    for group in "${groups[@]}"; do echo "$BASHPID" >"$group/cgroup.procs"; done
    exec unshare --net --mount --pid --cgroup --ipc --uts --kill-child --mount-proc bash "$0" "$@"
  )
  exit
fi

for folder in /run /var/lib /var/log; do
  mount --no-mtab -t tmpfs tmpfs "$folder"
done
export TMPDIR=/run
mount -t sysfs -o ro sysfs /sys
mount_cgroups
# The network plugin sets this unless it finds it set. It is our network namespace's own.
echo 1 >/proc/sys/net/ipv4/ip_forward
guard_kernel_settings
mount --make-rshared /
# The kubelet refuses a loopback address as its node's.
ip link set lo up
ip link add node type veth peer name peer
ip address add "$JOBFERRY_NODE_ADDRESS/24" dev node
ip link set node up
ip link set peer up
ip route add default dev node
# Not `exec`: the first process has to reap the orphans.
"$@" || exit
