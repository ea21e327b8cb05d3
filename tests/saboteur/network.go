package saboteur

import (
	"context"
	"slices"
	"strings"
)

// uplink is the machine's own interface, which Juju needs.
const uplink = "eth0"

// onLink also puts back the routes that went with the link or its address.
func onLink(verb, harm, mend string) action {
	const opening = `set -- $IT; link=$1 at=/sys/class/net/$1
		`
	return action{verb, opening + `
		echo "$(cat $at/mtu) $(cat $at/address) $(basename "$(readlink $at/master || echo none)") $(ip route save dev $link | base64 -w 0)"
		` + harm, opening + `
		[ -e $at ] || exit 0
		read -r mtu hardware master routes <<<"$MEMO"
		` + mend + `
		base64 -d <<<"$routes" >/run/sabotage-routes
		ip route restore </run/sabotage-routes 2>/dev/null || true`}
}

func (m Machine) links(ctx context.Context) (damages []Damage, err error) {
	lines, err := m.lines(ctx, `ip -4 -brief address | awk '{sub(/@.*/, "", $1); print $1, $3}'; ls /sys/class/net`)
	for _, line := range lines {
		link, address, _ := strings.Cut(line, " ")
		about := []string{link}
		switch {
		case link == uplink:
		case link == "lo" && address == "":
			damages = append(damages, m.damages(link, link, []string{"loopback"}, onLink("set down", `ip link set $link down`, `ip link set $link up`))...)
		case link == "lo":
		case address != "":
			damages = append(damages, m.damages(link, line, about, onLink("delete address", `ip address delete $2 dev $link`, `ip address replace $2 dev $link`))...)
		default:
			actions := []action{
				onLink("set down", `ip link set $link down`, `ip link set $link up`),
				onLink("delete link", `ip link delete $link`, ``),
				onLink("turn off ARP on", `ip link set $link arp off`, `ip link set $link arp on`),
				onLink("change the hardware address of", `ip link set $link address 02:00:00:00:5a:b0`,
					`[ "$(cat $at/address)" != 02:00:00:00:5a:b0 ] || ip link set $link address $hardware`),
			}
			if strings.HasPrefix(link, "veth") {
				actions = append(actions, onLink("unplug", `ip link set $link nomaster`,
					`ip link set $link master $master; ip link set $link type bridge_slave hairpin on`))
			}
			damages = append(damages, m.damages(link, link, about, actions...)...)
		}
	}
	return damages, err
}

func (m Machine) routes(ctx context.Context) (damages []Damage, err error) {
	const wrong = "02:00:00:00:5a:b0"
	// Each undo needs a device that a repair may have replaced, and so may fail.
	for _, table := range []struct {
		name, list string
		actions    []action
	}{
		{"routes", `ip -4 route | grep -v "dev ` + uplink + ` proto kernel" | sed 's/ linkdown//; s/ *$//'`, []action{
			{"delete route", `ip route delete $IT`, `ip route add $IT || true`},
			{"blackhole route", `ip route replace blackhole ${IT%% *}`, `ip route delete blackhole ${IT%% *} || true; ip route add $IT || true`},
		}},
		{"permanent neighbours", `ip -4 neighbour show nud permanent | cut -d ' ' -f 1-5`, []action{
			{"delete neighbour", `ip neighbour delete $IT`, `ip neighbour add $IT || true`},
			{"falsify neighbour", `ip neighbour replace ${IT% *} ` + wrong, `ip neighbour replace $IT || true`},
		}},
		{"learnt neighbours", `ip -4 neighbour show nud reachable nud stale nud delay | cut -d ' ' -f 1-3`, []action{
			{"falsify neighbour", `ip neighbour replace $IT lladdr ` + wrong, `ip neighbour delete $IT || true`},
		}},
		{"forwarding entries", `bridge fdb show | awk '$4 == "dst" {print $1, $2, $3, $4, $5}'`, []action{
			{"delete forwarding entry", `bridge fdb delete $IT`, `bridge fdb replace $IT self permanent || true`},
		}},
	} {
		lines, err := m.lines(ctx, table.list+" | sort")
		if err != nil {
			return nil, err
		}
		for _, line := range slices.DeleteFunc(lines, m.spared) {
			damages = append(damages, m.damages(table.name, line, strings.Fields(line)[:1], table.actions...)...)
		}
	}
	return damages, nil
}

// sysctls are the switches of forwarding, bridging and each interface. All belong to the network namespace.
func (m Machine) sysctls(ctx context.Context) (damages []Damage, err error) {
	lines, err := m.lines(ctx, `find /proc/sys/net/{ipv4/ip_forward*,ipv4/conf,bridge} -type f -writable ! -path '*/`+uplink+`/*' ! -path '*/veth*' |
		sort | xargs grep -sxl '[012]' || true`)
	flip := action{"flip", `old=$(cat "$IT"); echo $((old == 0)) >"$IT"; echo "$old"`, `[ ! -e "$IT" ] || echo "$MEMO" >"$IT"`}
	for _, file := range lines {
		key := file[strings.LastIndexByte(file, '/')+1:]
		// Most keys of an interface do nothing here, so those about forwarding and bridging get groups of their own.
		group := "interfaces"
		if strings.Contains(key, "forward") || strings.Contains(key, "-call-") {
			group = key
		}
		damages = append(damages, m.damages(group, file, []string{key}, flip)...)
	}
	return damages, err
}
