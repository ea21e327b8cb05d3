package etcd

import (
	"fmt"

	"leadline/lib/base/disk"
	"leadline/lib/etcd/etcdunit"
)

// launchScript is what Pebble runs, at boot too, when no hook has yet had a look at the machine.
const launchScript = `#!/bin/sh
# Starts etcd as its own user, and only once its data is there.
set -e
etcd='%s' user=etcd
for argument; do
	case $argument in
	--version) exec "$etcd" "$@" ;;
	--data-dir=*) data=${argument#*=} ;;
	--key-file=*) key=${argument#*=} ;;
	# The operator's own files may be root's alone.
	--log-outputs=*/* | --*crl-file=*) user=root ;;
	esac
done
current=${data%%/*}
if [ ! -e "$current/origin.json" ] && [ ! -d "$data/member/wal" ]; then
	echo "error: no data in $current: its storage is not mounted" >&2
	sleep 2 # Pebble tries again only what has run for a second.
	exit 1
fi
id etcd >/dev/null 2>&1 || useradd --system --user-group --no-create-home --home-dir /nonexistent --shell /usr/sbin/nologin etcd
mkdir -p "$data"
chmod 700 "$data"
chmod a+x "$current" "${current%%/*}"
chown -hR etcd:etcd "$data" "$key"
exec setpriv --reuid=$user --regid=$user --clear-groups --inh-caps=+net_bind_service --ambient-caps=+net_bind_service "$etcd" "$@"
`

func (m member) launcher() string { return m.Paths.State("bin", "start-etcd") }

func (m member) installLauncher() error {
	return disk.Write(m.launcher(), fmt.Appendf(nil, launchScript, m.Paths.Program(etcdunit.Service)), disk.Executable)
}
