#!/usr/bin/env bash
# The first process of new pid, network, host name and mount namespaces, which become a Slurm cluster's login node.
# It starts two compute nodes and all daemons, from the files in the folder $1. All of it ends when its input does.
set -euo pipefail
folder=$1

hostname login
mount --bind "$folder/hosts" /etc/hosts
mount --bind "$folder/nsswitch.conf" /etc/nsswitch.conf
mount -t tmpfs -o mode=755 tmpfs /run
mkdir /run/munge
mungekey --create --keyfile=/run/munge/key
munged --force --key-file=/run/munge/key --log-file="$folder/munge.log" --seed-file=/run/munge/seed

ip link set lo up
ip link add switch type bridge
ip address add 10.77.0.100/24 dev switch
ip link set switch up
slurmctld

# Slurm's names for the nodes are not their host names.
number=0
for host in alpha beta; do
  number=$((number + 1))
  mkfifo "/run/$host"
  unshare --net --uts --mount sh -c "hostname $host; echo >/run/$host; exec sleep infinity" &
  read -r <"/run/$host"
  ip link add "port$number" type veth peer name eth0 netns $!
  ip link set "port$number" master switch up
  nsenter --target $! --net --uts --mount sh -ec "mount -t tmpfs tmpfs /dev/shm
    ip link set lo up; ip address add 10.77.0.$number/24 dev eth0; ip link set eth0 up; slurmd -N n$number"
done

echo ready
while read -r; do :; done
