package lab

import (
	"context"
	"fmt"

	"golang.org/x/sys/unix"
)

func hostNetworkFaults() []Fault {
	return []Fault{
		// What was off before stays as the charm has since set it.
		scripted(Fault{Name: "sysctl", Summary: "ip_forward and bridge-nf-call-iptables are turned off"}, `
			for key in net.ipv4.ip_forward net.bridge.bridge-nf-call-iptables; do
				if [ "$(sysctl -n $key)" = 1 ]; then echo $key; fi
				sysctl -qw $key=0
			done`,
			`for key in $MEMO; do sysctl -qw "$key=1"; done`),
		scripted(Fault{Name: "routes", Summary: "the routes on flannel.1 are deleted"}, `
			ip route show dev flannel.1
			ip route flush dev flannel.1`, `
			if [ -n "$MEMO" ] && [ -n "$(ip link show flannel.1 up)" ]; then
				echo "$MEMO" | sed 's/.*/route replace & dev flannel.1/' | ip -batch -
			fi`),
		scripted(Fault{Name: "routes-device", Summary: "flannel.1 is deleted; only the charm can bring it back"},
			`ip link delete flannel.1`, ``),
		// Ordinary VXLAN devices share a port. One in external mode, as Cilium's is, shares with none of them.
		scripted(Fault{Name: "vxlan-port-taken", Summary: "another VXLAN device holds 4789/udp"}, `
			ip link add vxlan-other type vxlan dstport 4789 external
			ip -force -batch - <<-END || [ -n "$(ip link show vxlan-other up)" ]
			link set flannel.1 down
			link set vxlan-other up
			END`, `
			ip link delete vxlan-other || true
			if [ -e /sys/class/net/flannel.1 ]; then ip link set flannel.1 up; fi`),
		scripted(Fault{Name: "cidr-overlap", Summary: "the LAN has a route to 10.244.200.0/24, inside the default pod range"},
			`ip route add 10.244.200.0/24 via "$GATEWAY" dev eth0`,
			`ip route flush exact 10.244.200.0/24 dev eth0`),
		unavailable("cidr-full", "the pod range has no subnet left (set when deploying)",
			"a cluster's range is fixed once it runs. Deploy with room for one node, so that the second finds none:\n"+
				"  build/lab exec juju deploy ./bundles/kubernetes-core.yaml --map-machines=existing --overlay ./tests/lab/cidr-full.yaml"),
	}
}

func nameFaults() []Fault {
	return []Fault{
		renamed("hostname", "the machine has its peer's name", func(at site) string { return at.peer.hostname() }, 1, 0),
		renamed("hostname-underscore", "the machine's name has an underscore", func(at site) string { return "machine_" + at.victim.ID.String() }, 1),
		renamed("hostname-capitals", "the machine's name has capitals", func(at site) string { return "Machine-" + at.victim.ID.String() }, 1),
		misreported("resolver", "/etc/resolv.conf lists only 127.0.0.53", "/etc/resolv.conf", `echo 'nameserver 127.0.0.53'`),
	}
}

// renamed uses the system call, because hostname(1) refuses an underscore.
func renamed(name, summary string, hostname func(site) string, defaults ...ID) Fault {
	set := func(m *machine, hostname string) error {
		if m.Kind == Virtual {
			return fmt.Errorf("machine %s is virtual: use hostname in its shell", m.ID)
		}
		pid, err := m.initPID()
		if err != nil {
			return err
		}
		return inNamespace(fmt.Sprintf("/proc/%d/ns/uts", pid), func() error { return unix.Sethostname([]byte(hostname)) })
	}
	return Fault{
		Name: name, Summary: summary, defaults: defaults, most: len(defaults), volatile: true,
		cause: func(_ context.Context, at site) (string, error) { return "", set(at.victim, hostname(at)) },
		undo:  func(_ context.Context, at site, _ string) error { return set(at.victim, at.victim.hostname()) },
	}
}

// kernelFaults leave the shared kernel alone, and change only what one machine is told about it.
func kernelFaults() []Fault {
	return []Fault{
		misreported("swap", "/proc/swaps shows 4 GiB of swap", "/proc/swaps",
			`cat /proc/swaps; printf '/swap.img\tfile\t4194300\t0\t-2\n'`),
		scripted(Fault{Name: "kernel", Summary: "the kernel reports no overlay file system"}, `
			for file in /proc/filesystems /proc/modules; do
				[ -e $file ] || continue
				copy=$(mktemp -p /run)
				grep -vw overlay $file >"$copy"
				chmod 444 "$copy"
				mount --bind "$copy" $file
				echo $file
			done`,
			`umount --lazy $MEMO`),
		scripted(Fault{Name: "kernel-br-netfilter", Summary: "the kernel shows no sign of br_netfilter"},
			`mount -t tmpfs -o ro none /proc/sys/net/bridge`,
			`umount --lazy /proc/sys/net/bridge`),
		scripted(Fault{Name: "kernel-physdev", Summary: "iptables-restore refuses the physdev match, which NetworkPolicy needs"}, `
			rm -f /usr/local/sbin/iptables-restore
			cat >/usr/local/sbin/iptables-restore <<-'END'
			#!/bin/sh
			case $* in *--help* | *--version*) exec /usr/sbin/iptables-restore "$@" ;; esac
			rules=$(cat)
			case $rules in *physdev*) echo "iptables-restore v1.8.9 (legacy): Couldn't load match physdev: No such file or directory" >&2; exit 2 ;; esac
			printf '%s\n' "$rules" | /usr/sbin/iptables-restore "$@"
			END
			chmod 755 /usr/local/sbin/iptables-restore`,
			`ln -sf /usr/sbin/iptables-restore /usr/local/sbin/iptables-restore`),
	}
}

// misreported covers a file with what a shell command prints.
func misreported(name, summary, file, command string) Fault {
	return scripted(Fault{Name: name, Summary: summary}, `
		copy=$(mktemp -p /run)
		{ `+command+`; } >"$copy"
		chmod 644 "$copy"
		mount --bind "$copy" `+file,
		`umount --lazy `+file)
}

func programFaults() []Fault {
	return []Fault{
		scripted(Fault{Name: "port-taken", Summary: "a second sshd holds 10250/tcp, taking it from its holder if need be"}, `
			systemd-run --quiet --collect --unit squatter -p Restart=always -p RestartSec=50ms -p StartLimitIntervalSec=0 \
				/usr/sbin/sshd -D -p 10250 -o PidFile=none -o AddressFamily=inet
			for _ in $(seq 100); do
				holder=$(ss -Hltnp 'sport = 10250')
				case $holder in *'"sshd"'*) exit ;; esac
				echo "$holder" | grep -o 'pid=[0-9]*' | cut -d= -f2 | xargs -r kill -KILL || true
				sleep 0.1
			done
			systemctl stop squatter
			echo 'sshd did not get the port' >&2
			exit 1`,
			`if systemctl --quiet is-active squatter; then systemctl stop squatter; fi`),
		scripted(Fault{Name: "disk", Summary: "the file system under /var/lib/containerd has 8 MiB free"}, `
			cd /var/lib/containerd
			fallocate --length 256M filler
			mount -o "remount,size=$(($(df --output=used -k . | tail -1) + 8192))k" /var/lib/containerd`, `
			mount -o "remount,size=$CONTAINERD_SIZE" /var/lib/containerd
			rm -f /var/lib/containerd/filler`),
		// What etcd has already written is mounted back in place, and stays on the real disk.
		scripted(Fault{Name: "disk-etcd", Summary: "the file system at /var/lib/etcd has 1 MiB free", defaults: []ID{0}}, `
			[ -d /var/lib/etcd ] || { mkdir -m 700 /var/lib/etcd; echo made; }
			full=$(mktemp -d -p /run)
			mount -t tmpfs -o size=64m,mode=700 none "$full"
			fallocate --length 63M "$full/.filler"
			for entry in /var/lib/etcd/*; do
				[ -e "$entry" ] || continue
				if [ -d "$entry" ]; then mkdir "$full/${entry##*/}"; else touch "$full/${entry##*/}"; fi
				mount --bind "$entry" "$full/${entry##*/}"
			done
			mount --rbind "$full" /var/lib/etcd
			mount --make-rprivate "$full"
			umount --lazy "$full"`, `
			umount --lazy /var/lib/etcd
			if [ "$MEMO" = made ]; then rmdir --ignore-fail-on-non-empty /var/lib/etcd; fi`),
		scripted(Fault{Name: "crash-loop", Summary: "a program is killed whenever it starts: kube-proxy, or the one given with --program", program: "kube-proxy"}, `
			set -- /var/lib/leadline/*/payloads/current/bin/"$PROGRAM"
			[ -f "$1" ] || { echo "no charm has installed $PROGRAM on this machine" >&2; exit 1; }
			systemd-run --quiet --collect --unit "killer-$PROGRAM" --setenv=NAME="$(printf %.15s "$PROGRAM")" \
				sh -c 'while sleep 0.1; do pkill -KILL -x "$NAME"; done'
			echo "killer-$PROGRAM"`,
			`if systemctl --quiet is-active "$MEMO"; then systemctl stop "$MEMO"; fi`),
	}
}
