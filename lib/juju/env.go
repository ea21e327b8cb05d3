package juju

import (
	"cmp"
	"path"
	"strconv"
	"strings"
)

// UnitName is a unit's name, such as "etcd/0".
type UnitName string

// Application returns the name of the unit's application.
func (n UnitName) Application() string {
	application, _, _ := strings.Cut(string(n), "/")
	return application
}

// Number returns the unit's number within its application.
func (n UnitName) Number() int {
	_, digits, _ := strings.Cut(string(n), "/")
	number, _ := strconv.Atoi(digits)
	return number
}

// Compare orders units by application, then by age.
func (n UnitName) Compare(other UnitName) int {
	return cmp.Or(cmp.Compare(n.Application(), other.Application()), cmp.Compare(n.Number(), other.Number()))
}

// Env is what Juju tells a hook through its environment.
type Env struct {
	Unit      UnitName
	Model     string
	ModelUUID string
	Machine   string
	Zone      string
	CharmDir  string
	// Event is the hook's name, and empty in an action.
	Event string
	// Action is the action's name, and empty in a hook.
	Action string
	// RelationID is set in relation hooks.
	RelationID string
	// Remote is the unit that a relation hook is about, if it is about one.
	Remote UnitName
	// Departing is set in relation-departed hooks.
	Departing UnitName
	Proxy     Proxy
}

// BreaksRelation reports whether this is a relation's last hook.
func (e Env) BreaksRelation() bool { return strings.HasSuffix(e.Event, "-relation-broken") }

// ReadEnv reads a hook's environment through getenv, such as os.Getenv.
func ReadEnv(getenv func(string) string) Env {
	env := Env{
		Unit:       UnitName(getenv("JUJU_UNIT_NAME")),
		Model:      getenv("JUJU_MODEL_NAME"),
		ModelUUID:  getenv("JUJU_MODEL_UUID"),
		Machine:    getenv("JUJU_MACHINE_ID"),
		Zone:       getenv("JUJU_AVAILABILITY_ZONE"),
		CharmDir:   getenv("JUJU_CHARM_DIR"),
		Action:     getenv("JUJU_ACTION_NAME"),
		RelationID: getenv("JUJU_RELATION_ID"),
		Remote:     UnitName(getenv("JUJU_REMOTE_UNIT")),
		Departing:  UnitName(getenv("JUJU_DEPARTING_UNIT")),
		Proxy:      readProxy(getenv),
	}
	// `juju exec` is an action to Juju, and an operator may run a hook through it.
	if dispatch := getenv("JUJU_DISPATCH_PATH"); env.Action == "" || path.Dir(dispatch) == "hooks" {
		env.Action, env.Event = "", path.Base(dispatch)
	}
	return env
}
