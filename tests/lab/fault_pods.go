package lab

import (
	"context"
	"errors"
)

// RestoreRules is a script that puts back what was flushed since iptables-save
// printed $MEMO. It leaves alone a chain that its owner has filled again.
const RestoreRules = `
	{ iptables-save; echo @; printf '%s\n' "$MEMO"; } | awk '
		$0 == "@" { saved = 1; next }
		/^\*/ { table = $0 }
		!saved { if (/^:/) exists[table, $1] = 1; if (/^-A/) { filled[table, $2] = 1; has[table, $0] = 1 }; next }
		/^:/ && $2 != "-" { builtin[table, substr($1, 2)] = 1 }
		/^\*|^COMMIT/ || /^:/ && !exists[table, $1] || /^-A/ && !has[table, $0] && (builtin[table, $2] || !filled[table, $2])
	' | iptables-restore -w --noflush`

// podNetworkFaults take something from the pods that already run.
func podNetworkFaults() []Fault {
	return []Fault{
		{
			Name: "resolvers-move", Summary: "/etc/resolv.conf lists " + OtherResolver + " instead, on the machine or on all", most: 1,
			cause: func(ctx context.Context, at site) (string, error) { return "", at.setResolver(ctx, OtherResolver) },
			undo:  func(ctx context.Context, at site, _ string) error { return at.setResolver(ctx, SwitchAddress) },
		},
		scripted(Fault{Name: "ruleset-flush", Summary: "every nftables and iptables rule is flushed, as a firewall's reload does"},
			`iptables-save; nft flush ruleset`, RestoreRules),
		scripted(Fault{Name: "nat-flush", Summary: "the iptables nat table is flushed"},
			`iptables-save -t nat; iptables -w -t nat -F`, RestoreRules),
		scripted(Fault{Name: "pod-egress", Summary: "the nftables table egress_guard drops what pods send outside the cluster"}, `
			nft --file - <<-END
			table inet egress_guard {
				chain egress_guard_forward {
					type filter hook forward priority filter - 10; policy accept;
					iifname cni0 oifname eth0 ct state new ct status ! dnat drop
				}
			}
			END`,
			`nft 'table inet egress_guard; delete table inet egress_guard'`),
		scripted(Fault{Name: "gateway-arp", Summary: "a fixed ARP entry gives the gateway a wrong address"},
			`ip neighbour replace `+SwitchAddress+` lladdr 02:00:00:00:00:99 dev eth0`, `ip neighbour delete `+SwitchAddress+` dev eth0`),
		// Pods remember their gateway's hardware address, so the bridge gets it back.
		scripted(Fault{Name: "bridge-deleted", Summary: "cni0 is deleted"}, `
			cat /sys/class/net/cni0/address /sys/class/net/cni0/mtu
			ip -4 -brief address show cni0 | awk '{print $3}'
			ls /sys/class/net/cni0/brif
			ip link delete cni0`, `
			set -- $MEMO
			hardware=$1 mtu=$2 address=$3
			shift 3
			if [ ! -e /sys/class/net/cni0 ]; then
				ip link add cni0 up address "$hardware" mtu "$mtu" type bridge
				ip address add "$address" brd + dev cni0
			fi
			for port; do
				if [ -e "/sys/class/net/$port" ] && [ ! -e "/sys/class/net/$port/master" ]; then
					ip link set cni0 address "$hardware"
					ip link set "$port" master cni0
					ip link set "$port" type bridge_slave hairpin on
				fi
			done`),
	}
}

// setResolver passes over a machine that is off.
func (at site) setResolver(ctx context.Context, server string) error {
	machines := at.state.workload()
	if at.victim != nil {
		machines = []*machine{at.victim}
	}
	var failures []error
	for _, at.victim = range machines {
		if at.victim.on() {
			_, err := at.script(ctx, `echo "nameserver $MEMO" >/etc/resolv.conf`, server)
			failures = append(failures, err)
		}
	}
	return errors.Join(failures...)
}

// podStartFaults leave running pods alone, and spoil new ones.
func podStartFaults() []Fault {
	return []Fault{
		scripted(Fault{Name: "leases-leak", Summary: "every free address of the node's /24 has a leftover lease file"}, `
			setting() { grep -o "\"$1\": *\"[^\"]*" /etc/cni/net.d/10-leadline.conflist | head -1 | cut -d '"' -f 4; }
			leases=$(setting dataDir)/$(setting name) subnet=$(setting subnet)
			cd "$leases"
			for host in $(seq 2 254); do
				[ -e "${subnet%.*}.$host" ] || printf 'dead0000%056d\r\neth0' "$host" >"${subnet%.*}.$host"
			done
			echo "$leases"`,
			`grep -ls '^dead0000' "$MEMO"/* | xargs -r rm -f`),
		scripted(Fault{Name: "foreign-cni", Summary: "10-containerd-net.conflist appears, and sorts before the charm's file"}, `
			cat >/etc/cni/net.d/10-containerd-net.conflist <<-END
			{"cniVersion": "1.0.0", "name": "containerd-net", "plugins": [
				{"type": "bridge", "bridge": "cni-other", "isGateway": true, "ipam": {"type": "host-local",
					"ranges": [[{"subnet": "10.88.0.0/16"}]], "routes": [{"dst": "0.0.0.0/0"}]}},
				{"type": "portmap", "capabilities": {"portMappings": true}}]}
			END`, `
			rm -rf /etc/cni/net.d/10-containerd-net.conflist /var/lib/cni/networks/containerd-net
			if [ -e /sys/class/net/cni-other ]; then ip link delete cni-other; fi`),
		scripted(Fault{Name: "cni-file-deleted", Summary: "the charm's file in /etc/cni/net.d is deleted"}, `
			copy=$(mktemp -p /run)
			cp -p /etc/cni/net.d/10-leadline.conflist "$copy"
			rm /etc/cni/net.d/10-leadline.conflist
			echo "$copy"`, `
			[ -e /etc/cni/net.d/10-leadline.conflist ] || cp -p "$MEMO" /etc/cni/net.d/10-leadline.conflist
			rm "$MEMO"`),
		scripted(Fault{Name: "containerd-hangs", Summary: "containerd is stopped with SIGSTOP"}, `
			pid=$(pgrep -x containerd)
			kill -STOP $pid
			echo "$pid"`,
			`kill -CONT $MEMO || true`),
		// With bind only this mount changes. Without it, the host's own disk would turn read-only.
		scripted(Fault{Name: "read-only", Summary: "/var/lib/kubelet is read-only"},
			`mount -o remount,bind,ro /var/lib/kubelet`,
			`mount -o remount,bind,rw /var/lib/kubelet`),
		scripted(Fault{Name: "disk-pressure", Summary: "the file system under /var/lib/containerd has 800 MiB free"},
			`mount -o "remount,size=$(($(df --output=used -k /var/lib/containerd | tail -1) + 800 * 1024))k" /var/lib/containerd`,
			`mount -o "remount,size=$CONTAINERD_SIZE" /var/lib/containerd`),
	}
}
