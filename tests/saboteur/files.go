package saboteur

import (
	"context"
	"path"
	"strings"
)

// folders are where the charms, Kubernetes and containerd keep things. Juju's, etcd's and the volumes' are not among them.
const folders = `/etc/leadline /var/lib/leadline /run/leadline /var/lib/pebble /etc/cni /opt/cni /var/lib/cni /var/lib/kubelet`

// onFile keeps a copy, and puts it back if the file is still as the damage left it.
func onFile(verb, harm string) action {
	const state = `state() { stat -c '%F %a %s %Y' "$IT" 2>/dev/null || echo gone; }
		`
	return action{verb, state + `
		copy=$(mktemp -d -p /var/tmp)
		[ -S "$IT" ] || cp -a "$IT" "$copy/it"
		` + harm + `
		echo "$copy $(state)"`, state + `
		copy=${MEMO%% *}
		if [ "$(state)" = "${MEMO#* }" ] && [ -d "${IT%/*}" ] && [ -n "$(ls "$copy")" ]; then cp -af "$copy/it" "$IT"; fi
		rm -r "$copy"`}
}

// A running program cannot be written to, so a copy takes its place first.
const writable = `{ : >>"$IT"; } 2>/dev/null || { rm "$IT"; cp -a "$copy/it" "$IT"; }
	`

// fileDamages takes lines of a type, as find prints it, and a path.
func (m Machine) fileDamages(lines []string, group func(file string) string) (damages []Damage) {
	for _, line := range lines {
		kind, file, _ := strings.Cut(line, " ")
		actions := []action{onFile("delete", `rm "$IT"`)}
		if kind == "f" {
			actions = append(actions,
				onFile("truncate", writable+`: >"$IT"`),
				// At the start, so that a program fails to load and never runs garbage.
				onFile("corrupt", writable+`printf '\0\1{[: sabotage' | dd of="$IT" conv=notrunc status=none`))
			if !strings.HasSuffix(file, ".so") {
				actions = append(actions, onFile("chmod 0", `chmod 0 "$IT"`))
			}
		}
		damages = append(damages, m.damages(group(file), file, []string{path.Base(file)}, actions...)...)
	}
	return damages
}

func (m Machine) files(ctx context.Context) ([]Damage, error) {
	// Pods' volumes are users' data. containerd's databases cannot be put back under it.
	lines, err := m.lines(ctx, `{
		find `+folders+` /etc/systemd/system/leadline* /var/lib/containerd/*.content /var/lib/containerd/*.overlayfs -xdev \
			\( -name volumes -o -name licenses -o -name snapshots -path '*/leadline/*' \) -prune -o \
			\( -type f -o -type l -o -type s \) ! -name '*.db' -printf '%y %p\n'
		find /run/containerd -maxdepth 1 -type s -printf '%y %p\n'
	} 2>/dev/null | sort`)
	return m.fileDamages(lines, func(file string) string {
		// One group for all pods, and one for all of containerd's layers.
		for _, many := range []string{"/var/lib/kubelet/pods", "/var/lib/containerd"} {
			if strings.HasPrefix(file, many) {
				return many
			}
		}
		return path.Dir(file)
	}), err
}

// systemPrograms are the machine's own that Kubernetes runs, and the extensions that its rules load.
func (m Machine) systemPrograms(ctx context.Context) ([]Damage, error) {
	lines, err := m.lines(ctx, `{
		for program in $(type -P iptables{,-save,-restore} ip6tables nft ipset conntrack ip mount umount nsenter); do
			echo "$program"; readlink -f "$program"
		done
		for extension in $(iptables-save | grep -oE -- '-[mj] [[:alnum:]]+' | cut -c 4-); do
			ls /usr/lib/*/xtables/lib*_"$extension".so
		done
	} 2>/dev/null | sort -u | xargs -I {} find {} -printf '%y %p\n'`)
	return m.fileDamages(lines, path.Dir), err
}

func (m Machine) mounts(ctx context.Context) (damages []Damage, err error) {
	// Every remount has bind, which changes one mount. Without it the host's own disk would change.
	remount := func(option, opposite string) action {
		return action{"remount " + option, `
			if mountpoint -q "$IT"; then echo was; elif findmnt -rno TARGET | grep -q "^$IT/"; then exit 1; else mount --bind "$IT" "$IT"; fi
			mount -o remount,bind,` + option + ` "$IT"`, `
			if ! mountpoint -q "$IT"; then :; elif [ "$MEMO" = was ]; then mount -o remount,bind,` + opposite + ` "$IT"; else umount --lazy "$IT"; fi`}
	}
	cover := action{"mount an empty tmpfs on", `mount -t tmpfs -o size=1m sabotage "$IT"`,
		`if findmnt -rno SOURCE "$IT" | grep -qx sabotage; then umount --lazy "$IT"; fi`}
	dirs, err := m.lines(ctx, `find `+folders+` /var/lib/containerd /var/log/pods /run/containerd -maxdepth 1 -type d ! -path '/var/log/pods/*' 2>/dev/null | sort`)
	if err != nil {
		return nil, err
	}
	for _, dir := range dirs {
		actions := []action{remount("ro", "rw"), remount("noexec", "exec")}
		// What is written over these would be lost with the tmpfs, and they hold the pods.
		if !strings.Contains(dir, "containerd") && !strings.Contains(dir, "kubelet") {
			actions = append(actions, cover)
		}
		top := strings.Split(dir, "/")
		damages = append(damages, m.damages(path.Join(top[:min(len(top), 4)]...), dir, []string{dir}, actions...)...)
	}
	points, err := m.lines(ctx, `findmnt -rno TARGET | grep -E '^/run/(netns|containerd)/|kubernetes.io~projected' | sort`)
	for _, point := range points {
		damages = append(damages, m.damages("pods", point, nil, action{"unmount", `umount --lazy "$IT"`, ``})...)
	}
	return damages, err
}
