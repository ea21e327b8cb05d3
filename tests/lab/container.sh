# Follows image.sh, for a container.

# What LXD does for a container before its init: a network, and cgroups that it may write to.
cat >/sbin/lab-init <<'END'
#!/bin/sh
until [ -n "$(ip route show default)" ]; do sleep 0.05; done
for cgroup in /sys/fs/cgroup /sys/fs/cgroup/*/; do
	if mountpoint -q "$cgroup"; then mount -o remount,bind,rw "$cgroup"; fi
done
exec /lib/systemd/systemd
END
chmod 755 /sbin/lab-init

# These would reach for the shared kernel.
systemctl --quiet mask systemd-sysctl.service systemd-modules-load.service systemd-binfmt.service
