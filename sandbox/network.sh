#!/bin/sh
# Usage: network.sh COMMAND...
# Runs in a new network namespace, which has no way out. It makes every address one of the namespace's own,
# so that whatever an app dials arrives at the bridge. gVisor has no routes for IPv6, and no privileged ports.
ip -batch - <<END || exit
link set lo up
address add 64.0.0.1/1 dev lo
address add 192.0.0.1/1 dev lo
END
ip route add local ::/0 dev lo 2>/dev/null
{ echo 0 >/proc/sys/net/ipv4/ip_unprivileged_port_start; } 2>/dev/null
exec "$@"
