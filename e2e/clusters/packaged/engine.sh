#!/bin/bash
# Runs dockerd in a Debian root of its own. Only for use in private namespaces: see isolation.py.
# Usage: engine.sh ROOT DATA_FOLDER SOCKET_FOLDER
set -euo pipefail
root=$1 data=$2 sockets=$3

mount --bind "$root" "$root"
mkdir -p "$root/var/lib/docker" "$root/sockets" "$root/host" "$data/volumes"
echo "nameserver 127.0.0.1" > "$root/etc/resolv.conf"
mount --bind "$data" "$root/var/lib/docker"
mount --bind "$sockets" "$root/sockets"
# The nodes' disks are volumes. In memory they cost no fsync, and go with the namespace.
for folder in run tmp dev var/lib/docker/volumes; do mount -t tmpfs tmpfs "$root/$folder"; done

# A privileged container gets every device that the engine has, so the engine has few.
cp -a /dev/{null,zero,full,random,urandom,tty,kmsg} "$root/dev"
mkdir "$root/dev/pts" "$root/dev/shm"
mount -t devpts -o newinstance,ptmxmode=0666 devpts "$root/dev/pts"
ln -s pts/ptmx "$root/dev/ptmx"
ln -s /proc/self/fd "$root/dev/fd"

# No namespace covers the kernel's settings, except those of the network.
mount -t proc proc "$root/proc"
mount --bind "$root/proc/sys/net" "$root/proc/sys/net"
mount --rbind -o ro "$root/proc/sys" "$root/proc/sys"
mount -t sysfs -o ro sysfs "$root/sys"

if [ -e /sys/fs/cgroup/cgroup.controllers ]; then
    mount -t cgroup2 cgroup2 "$root/sys/fs/cgroup"
    # A cgroup that hands controllers down may hold no process itself.
    mkdir "$root/sys/fs/cgroup/engine"
    echo $$ > "$root/sys/fs/cgroup/engine/cgroup.procs"
    read -ra controllers < "$root/sys/fs/cgroup/cgroup.controllers"
    echo "${controllers[@]/#/+}" > "$root/sys/fs/cgroup/cgroup.subtree_control"
else
    mount -t tmpfs -o mode=755 tmpfs "$root/sys/fs/cgroup"
    while IFS=: read -r _ controllers _; do
        [ -n "$controllers" ] || continue
        folder=$root/sys/fs/cgroup/${controllers#name=}
        mkdir "$folder"
        mount -t cgroup -o "$controllers" cgroup "$folder"
    done < /proc/self/cgroup
fi

cd "$root"
pivot_root . host
export PATH=/usr/sbin:/usr/bin
hash -r
umount --lazy /host
mount --make-rshared /
exec dockerd --host=unix:///sockets/docker.sock --exec-opt=native.cgroupdriver=cgroupfs --log-level=warn
