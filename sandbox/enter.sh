#!/bin/sh
# Usage: enter.sh PID_FILE [CGROUP_FILE...] -- COMMAND...
# Joins the cgroups before the command exists, so that none of its CPU or memory goes uncounted.
set -e
echo $$ >"$1"
shift
while [ "$1" != -- ]; do
  echo 0 >"$1"
  shift
done
shift
exec "$@"
