#!/bin/sh
# Runs inside a fresh Debian tree, and makes of it what Juju takes
# for an Ubuntu server.
set -eu

# What Juju expects of Ubuntu: its name, the syslog user, and two packages that it never runs here.
rm /etc/os-release
cat >/etc/os-release <<'END'
NAME=Ubuntu
PRETTY_NAME="Ubuntu 22.04 (Debian 12 in the Leadline lab)"
ID=ubuntu
VERSION_ID="22.04"
VERSION_CODENAME=jammy
END
useradd --system --groups adm syslog
for package in cpu-checker ubuntu-fan; do
	cat >>/var/lib/dpkg/status <<END
Package: $package
Status: install ok installed
Version: 0
Architecture: all
Maintainer: none
Description: placeholder

END
	: >"/var/lib/dpkg/info/$package.list"
done

# The controller installs MongoDB as a snap. This answers the calls that it makes.
cat >/usr/bin/snap <<'END'
#!/bin/sh
case $1 in
services)
	echo 'Service Startup Current Notes'
	echo "juju-db.daemon enabled $(systemctl is-active snap.juju-db.daemon) -"
	;;
start) systemctl daemon-reload && systemctl enable --quiet --now snap.juju-db.daemon ;;
esac
END
mkdir -p /snap/bin /var/snap/juju-db/common/logs
ln -s /opt/mongo/bin/mongod /snap/bin/juju-db.mongod
cat >/etc/systemd/system/snap.juju-db.daemon.service <<'END'
[Service]
ExecStart=/opt/mongo/bin/mongod --config /var/snap/juju-db/common/juju-db.config
[Install]
WantedBy=multi-user.target
END

chmod 755 /usr/bin/snap

# These would reach for the network or the console.
systemctl --quiet mask console-getty.service apt-daily.timer apt-daily-upgrade.timer e2scrub_all.timer fstrim.timer
rm -f /var/lib/dbus/machine-id /etc/resolv.conf /var/cache/apt/archives/*.deb /var/lib/apt/lists/*_*
truncate -s 0 /etc/machine-id /etc/apt/sources.list
