#!/usr/bin/env bash
# Installs the programs that the tests and the benchmark use, on Debian or Ubuntu.
set -euo pipefail

tools="${XDG_CACHE_HOME:-$HOME/.cache}/loams/tools"
as_root() { if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi; }

packages=()
for pair in bwrap:bubblewrap runsc:runsc openssl:openssl git:git curl:curl wrk:wrk; do
  command -v "${pair%:*}" >/dev/null || packages+=("${pair#*:}")
done
has_promtool() { command -v promtool >/dev/null || [ -x "$tools/promtool" ]; }

if [ "${#packages[@]}" -gt 0 ] || ! has_promtool; then as_root apt-get update -qq; fi
if [ "${#packages[@]}" -gt 0 ]; then
  as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${packages[@]}"
fi

# Only unpacked, since installing the package would start a Prometheus server.
if ! has_promtool; then
  download="$(mktemp -d)"
  trap 'rm -rf "$download"' EXIT
  chmod 777 "$download"
  package=prometheus
  if apt-cache show promtool >/dev/null 2>&1; then package=promtool; fi
  (cd "$download" && apt-get download -qq "$package" && dpkg-deb -x ./*.deb root)
  install -D "$download/root/usr/bin/promtool" "$tools/promtool"
fi
