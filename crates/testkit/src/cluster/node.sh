# The first process of a node, in new mount, PID, network, UTS and IPC namespaces.
# Arguments: the node's name, the cluster's folder, the kubelet's folder, then host paths that the node must see.
set -eu
name=$1 cluster=$2 kubelet_dir=$3
shift 3
home=$cluster/$name
root=$home/overlay/root

# Otherwise mount keeps a record of its own under the host's /run.
mount() { command mount --no-mtab "$@"; }

# Mounts a host file or folder at a path of the node.
expose() {
  if [ -d "$1" ]; then
    mkdir -p "$root$2"
  elif [ ! -e "$root$2" ]; then
    mkdir -p "$root${2%/*}"
    : >"$root$2"
  fi
  mount --bind "$1" "$root$2"
}

# The node sees the host's root file system, but what it writes there, hostPath volumes included, stays in memory.
mkdir "$home/overlay" "$home/kubelet" "$home/log"
mount -t tmpfs tmpfs "$home/overlay"
mkdir "$home/overlay/upper" "$home/overlay/work" "$root"
mount -t overlay overlay -o "lowerdir=/,upperdir=$home/overlay/upper,workdir=$home/overlay/work" "$root"
mount -t proc proc "$root/proc"
mount -t tmpfs tmpfs "$root/run"
mount --rbind /dev "$root/dev"
mount --rbind /sys "$root/sys"
expose "$home/kubelet" "$kubelet_dir"
expose "$home/log" /var/log
for path in "$cluster" "$@"; do expose "$path" "$path"; done
# containerd syncs its records at each step of a container's life, which on a disk would hold up every pod.
mkdir "$home/containerd"
mount -t tmpfs tmpfs "$root$home/containerd"

# A kubelet sets these for the whole machine, so it gets copies.
for setting in vm/overcommit_memory vm/panic_on_oom kernel/panic kernel/panic_on_oops \
  kernel/keys/root_maxkeys kernel/keys/root_maxbytes; do
  [ -e "/proc/sys/$setting" ] || continue
  cat "/proc/sys/$setting" >"$home/overlay/${setting##*/}"
  expose "$home/overlay/${setting##*/}" "/proc/sys/$setting"
done

# The kubelet wants its cgroup to exist, with every controller.
cgroup=${cluster##*/}-$name
if [ -e /sys/fs/cgroup/cgroup.controllers ]; then
  for controller in $(cat /sys/fs/cgroup/cgroup.controllers); do
    echo "+$controller" >/sys/fs/cgroup/cgroup.subtree_control || true
  done
  mkdir "/sys/fs/cgroup/$cgroup"
else
  for hierarchy in /sys/fs/cgroup/*/; do mkdir -p "$hierarchy$cgroup"; done
fi

echo "$name" >/proc/sys/kernel/hostname
cd "$root"
mkdir .host
pivot_root . .host
cd /
umount --lazy /.host
# Bidirectional mount propagation needs shared mounts. These are no longer tied to the host's.
mount --make-rshared /

# The shell stays, to reap the orphans that the first process of a PID namespace inherits.
containerd --config "$home/containerd.toml" &
wait $!
