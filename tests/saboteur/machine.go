package saboteur

import (
	"context"
	"slices"
	"strings"
)

// Machine is one machine of the lab. No damage reaches beyond its namespaces,
// or cuts it off from Juju's controller.
type Machine struct {
	// Run runs a bash script as root in all of the machine's namespaces.
	Run func(ctx context.Context, script string) (string, error)
	// Controller is the address of Juju's controller.
	Controller string
	// Strangers are addresses to which the oracle does not try the way, so that it could not judge a damage to it.
	Strangers []string
}

// Kinds returns all that can be damaged on the machine.
func (m Machine) Kinds() []Kind {
	return []Kind{
		{"files", 6, m.files},
		{"system programs", 1, m.systemPrograms},
		{"mounts", 2, m.mounts},
		{"processes", 3, m.processes},
		{"links and addresses", 3, m.links},
		{"routes and neighbours", 2, m.routes},
		{"rules", 4, m.rules},
		{"sysctls", 1, m.sysctls},
	}
}

func quote(text string) string { return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'" }

func (m Machine) lines(ctx context.Context, script string) ([]string, error) {
	said, err := m.Run(ctx, script)
	return strings.FieldsFunc(said, func(r rune) bool { return r == '\n' }), err
}

// action is a way to harm whatever is named in $IT. What cause prints is undo's $MEMO.
type action struct{ verb, cause, undo string }

func (m Machine) damages(group, it string, about []string, actions ...action) (damages []Damage) {
	opening := "set -eu; IT=" + quote(it) + "\n"
	for _, action := range actions {
		damages = append(damages, Damage{
			Name: action.verb + " " + it, About: about, group: group,
			cause: func(ctx context.Context) (Undo, error) {
				memo, err := m.Run(ctx, opening+action.cause)
				return func(ctx context.Context) error {
					_, err := m.Run(ctx, opening+"MEMO="+quote(memo)+"\n"+action.undo)
					return err
				}, err
			},
		})
	}
	return damages
}

func (m Machine) spared(line string) bool {
	return slices.ContainsFunc(strings.Fields(line), func(word string) bool {
		address, _, _ := strings.Cut(word, "/")
		return address == m.Controller || slices.Contains(m.Strangers, address)
	})
}
