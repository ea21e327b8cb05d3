// Package layout says where things are on a machine.
package layout

import "path/filepath"

// Role is which charm a unit runs. A machine holds at most one unit of each.
type Role string

// The roles.
const (
	Master     Role = "master"
	Worker     Role = "worker"
	Etcd       Role = "etcd"
	Integrator Role = "cloud-integrator"
)

// Charm returns the name of the role's charm.
func (r Role) Charm() string { return "leadline-" + string(r) }

// AgentName is the name under which a charm's program is the agent.
const AgentName = "leadline-agent"

// Paths locates one unit's files.
type Paths struct {
	// Root is the machine's root folder, "/" outside tests.
	Root string
	Role Role
}

// Host returns a path of the machine, such as Host("/etc/cni/net.d").
func (p Paths) Host(elem ...string) string {
	return filepath.Join(p.Root, filepath.Join(elem...))
}

// Shared returns a path in the folder that holds every unit's state and programs.
func (p Paths) Shared(elem ...string) string {
	return p.Host("/var/lib/leadline", filepath.Join(elem...))
}

// State returns a path in the unit's state folder.
func (p Paths) State(elem ...string) string {
	return p.Shared(string(p.Role), filepath.Join(elem...))
}

// Runtime returns a path in the unit's folder in memory, which a reboot empties and a full disk does not affect.
func (p Paths) Runtime(elem ...string) string {
	return p.Host("/run/leadline", string(p.Role), filepath.Join(elem...))
}

// Config returns a path in the folder of files that the unit's programs read.
func (p Paths) Config(elem ...string) string {
	return p.Host("/etc/leadline", string(p.Role), filepath.Join(elem...))
}

// Cert returns the path of a certificate.
func (p Paths) Cert(name string) string { return p.Config("pki", name+".crt") }

// Key returns the path of a private key.
func (p Paths) Key(name string) string { return p.Config("pki", name+".key") }

// Payloads returns the folder of unpacked payloads.
func (p Paths) Payloads() string { return p.State("payloads") }

// Program returns the path of a program in the active payload.
func (p Paths) Program(name string) string { return p.State("payloads", "current", "bin", name) }

// Agent returns the path of the unit's copy of the agent.
func (p Paths) Agent() string { return p.State("bin", AgentName) }

// AgentSocket returns where the unit's agent listens.
func (p Paths) AgentSocket() string { return p.State("agent.sock") }

// Verdict returns the file in which each hook leaves its outcome for the agent.
func (p Paths) Verdict() string { return p.State("verdict.json") }

// Pebble returns a path in Pebble's folder, which the machine's units share. It
// is Pebble's default, so that `pebble` works with no set-up.
func (p Paths) Pebble(elem ...string) string {
	return p.Host("/var/lib/pebble/default", filepath.Join(elem...))
}

// PackedProgram is where a charm carries its program: compressed, because Juju's
// controller unzips each charm and zips it again, at a cost for every byte.
const PackedProgram = "bin/leadline.zst"
