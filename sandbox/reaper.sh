#!/bin/sh
# Usage: reaper.sh SCRATCH SCOPE_PREFIX [SLICE...]
# Waits for the end of its input, which comes however the server ends, even by SIGKILL.
# Then it removes the server's sandboxes: their processes, their cgroups and their folders.
trap '' HUP INT TERM
scratch=$1
prefix=$2
shift 2
read -r _

for file in "$scratch"/*/pid; do
  read -r pid <"$file" && kill -s KILL -- "-$pid"
done

for slice in "$@"; do
  for scope in "$slice"/tenant-*.slice/"$prefix"*.scope; do
    tries=0
    while [ -d "$scope" ] && ! rmdir "$scope" && [ $tries -lt 100 ]; do
      while read -r pid; do kill -s KILL "$pid"; done <"$scope/cgroup.procs"
      tries=$((tries + 1))
      sleep 0.05
    done
  done
  # These fail, as they should, while another server has a scope in them.
  rmdir "$slice"/tenant-*.slice
  rmdir "$slice"
done

rm -rf "$scratch"
