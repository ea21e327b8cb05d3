package model

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/juju/charm/v12"
	corestatus "github.com/juju/juju/core/status"
	"github.com/juju/juju/rpc/params"
)

// State is the word in a status column.
type State string

// The states of a workload, then of a unit's agent, then of a machine's.
const (
	Active      State = "active"
	Blocked     State = "blocked"
	Waiting     State = "waiting"
	Maintenance State = "maintenance"
	Error       State = "error"
	Unknown     State = "unknown"

	Allocating State = "allocating"
	Executing  State = "executing"
	Idle       State = "idle"
	Lost       State = "lost"

	Started State = "started"
)

// Status is what juju status shows. Every list is sorted by name, numbers in order.
type Status struct {
	Applications []Application `json:"applications"`
	Machines     []Machine     `json:"machines"`
}

// Application is a deployed charm.
type Application struct {
	Name string `json:"name"`
	// Charm is the charm's bare name, such as leadline-worker.
	Charm   string `json:"charm"`
	State   State  `json:"state"`
	Message string `json:"message"`
	Version string `json:"version"`
	Units   []Unit `json:"units"`
}

// Unit is one unit of an application.
type Unit struct {
	Name        string `json:"name"`
	Application string `json:"application"`
	Charm       string `json:"charm"`
	// State, Message and Since are the workload's. A failed hook shows here as Error.
	State        State     `json:"state"`
	Message      string    `json:"message"`
	Since        time.Time `json:"since"`
	Agent        State     `json:"agent"`
	AgentMessage string    `json:"agent-message"`
	AgentSince   time.Time `json:"-"`
	Machine      string    `json:"machine"`
	Address      string    `json:"address"`
	Leader       bool      `json:"leader"`
	Version      string    `json:"version"`
}

// String returns the unit's name and workload status on one line.
func (u Unit) String() string {
	if u.Message == "" {
		return fmt.Sprintf("%s %s", u.Name, u.State)
	}
	return fmt.Sprintf("%s %s: %s", u.Name, u.State, u.Message)
}

// Machine is a machine or a container on one.
type Machine struct {
	ID       string `json:"id"`
	Agent    State  `json:"agent"`
	Address  string `json:"address"`
	Hostname string `json:"hostname"`
	// Failure is why the cloud did not provide the machine, once Juju has given up.
	Failure string `json:"failure,omitempty"`
}

// Units returns the units of all applications.
func (s Status) Units() []Unit {
	var units []Unit
	for _, app := range s.Applications {
		units = append(units, app.Units...)
	}
	return units
}

// Unit finds a unit by its name, or by "APPLICATION/leader".
func (s Status) Unit(name string) (Unit, bool) {
	return first(s.Units(), func(u Unit) bool { return u.Name == name || u.Leader && u.Application+"/leader" == name })
}

// Application finds an application by its name.
func (s Status) Application(name string) (Application, bool) {
	return first(s.Applications, func(app Application) bool { return app.Name == name })
}

// Machine finds a machine by its ID.
func (s Status) Machine(id string) (Machine, bool) {
	return first(s.Machines, func(m Machine) bool { return m.ID == id })
}

func first[T any](list []T, matches func(T) bool) (item T, found bool) {
	if i := slices.IndexFunc(list, matches); i >= 0 {
		return list[i], true
	}
	return item, false
}

// Running returns the applications that run the named charm, whatever they are called.
func (s Status) Running(charm string) []Application {
	return slices.DeleteFunc(slices.Clone(s.Applications), func(app Application) bool { return app.Charm != charm })
}

// Settled reports whether there are units, and all are active with no hook running.
func (s Status) Settled() bool {
	units := s.Units()
	return len(units) > 0 && !slices.ContainsFunc(units, func(u Unit) bool { return u.State != Active || u.Agent != Idle })
}

// Status returns the model's status now.
func (c *Client) Status(ctx context.Context) (Status, error) {
	full, err := request[params.FullStatus](ctx, c.connection, facade{"Client", 8}, "FullStatus", params.StatusParams{})
	if err != nil {
		return Status{}, fmt.Errorf("cannot read the status of model %s: %w", c.model.Name, err)
	}
	return convertStatus(&full), nil
}

func convertStatus(full *params.FullStatus) Status {
	// Juju lists a subordinate unit under its principal, and with no machine.
	units := map[string][]Unit{}
	var addUnits func(map[string]params.UnitStatus, string)
	addUnits = func(from map[string]params.UnitStatus, machine string) {
		for name, u := range from {
			app, _, _ := strings.Cut(name, "/")
			unit := Unit{
				Name: name, Application: app, Charm: charmName(full.Applications[app].Charm),
				State: State(u.WorkloadStatus.Status), Message: u.WorkloadStatus.Info,
				Agent: State(u.AgentStatus.Status), AgentMessage: u.AgentStatus.Info,
				Machine: cmp.Or(u.Machine, machine), Address: u.PublicAddress, Leader: u.Leader, Version: u.WorkloadVersion,
			}
			if u.WorkloadStatus.Since != nil {
				unit.Since = *u.WorkloadStatus.Since
			}
			if u.AgentStatus.Since != nil {
				unit.AgentSince = *u.AgentStatus.Since
			}
			units[app] = append(units[app], unit)
			addUnits(u.Subordinates, unit.Machine)
		}
	}
	for _, app := range full.Applications {
		addUnits(app.Units, "")
	}

	var status Status
	for name, app := range full.Applications {
		slices.SortFunc(units[name], func(a, b Unit) int { return CompareNames(a.Name, b.Name) })
		status.Applications = append(status.Applications, Application{
			Name: name, Charm: charmName(app.Charm), State: State(app.Status.Status), Message: app.Status.Info,
			Version: app.WorkloadVersion, Units: units[name],
		})
	}
	slices.SortFunc(status.Applications, func(a, b Application) int { return cmp.Compare(a.Name, b.Name) })
	status.Machines = convertMachines(full.Machines)
	return status
}

func convertMachines(from map[string]params.MachineStatus) []Machine {
	var machines []Machine
	for id, m := range from {
		machine := Machine{ID: id, Agent: State(m.AgentStatus.Status), Address: m.DNSName, Hostname: m.Hostname}
		if m.InstanceStatus.Status == corestatus.ProvisioningError.String() {
			machine.Failure = cmp.Or(m.InstanceStatus.Info, m.InstanceStatus.Status)
		}
		machines = append(machines, machine)
		machines = append(machines, convertMachines(m.Containers)...)
	}
	slices.SortFunc(machines, func(a, b Machine) int { return CompareNames(a.ID, b.ID) })
	return machines
}

// CompareNames puts etcd/9 before etcd/10, and 2/lxd/0 before 10.
func CompareNames(a, b string) int {
	return slices.CompareFunc(strings.Split(a, "/"), strings.Split(b, "/"), func(a, b string) int {
		m, errA := strconv.Atoi(a)
		n, errB := strconv.Atoi(b)
		if errA == nil && errB == nil {
			return cmp.Compare(m, n)
		}
		return cmp.Compare(a, b)
	})
}

func charmName(url string) string {
	if parsed, err := charm.ParseURL(url); err == nil {
		return parsed.Name
	}
	return url
}
