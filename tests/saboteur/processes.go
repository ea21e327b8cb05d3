package saboteur

import (
	"context"
	"strings"
)

// processes are those of the charms' service and of pods, except the oracle's
// own servers, which are a user's, and what will have ended before it is hit.
func (m Machine) processes(ctx context.Context) (damages []Damage, err error) {
	lines, err := m.lines(ctx, `ps -eo etimes=,pid=,comm= | while read -r age pid name; do
		[ "$age" -ge 10 ] && grep -qsE 'leadline\.service|kubepods' "/proc/$pid/cgroup" || continue
		grep -qsz '^HOSTNAME=\(standing\|new\|claim\)-' "/proc/$pid/environ" || echo "$name $pid"
	done`)
	for _, line := range lines {
		name, _, _ := strings.Cut(line, " ")
		damages = append(damages, m.damages(name, line, []string{name},
			action{"kill", `kill -KILL "${IT##* }"`, ``},
			action{"SIGSTOP", `kill -STOP "${IT##* }"`, `kill -CONT "${IT##* }" 2>/dev/null || true`})...)
	}
	return damages, err
}
