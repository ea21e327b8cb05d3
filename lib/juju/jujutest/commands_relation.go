package jujutest

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"leadline/lib/juju"
)

var errPermission = errors.New("permission denied")

func (s *session) relation(c *call) (*Relation, error) {
	for _, r := range s.unit.model.relations {
		if r.views[s.unit] != nil && r.id(s.unit.Application) == c.flag("r") {
			return r, nil
		}
	}
	return nil, fmt.Errorf("invalid value %q for option -r: relation not found", c.flag("r"))
}

func (s *session) relationIDs(c *call) error {
	ids := []string{}
	for _, r := range s.unit.model.relations {
		if near, _, _ := r.sides(s.unit.Application); r.views[s.unit] != nil && near.endpoint == c.args[0] {
			ids = append(ids, r.id(s.unit.Application))
		}
	}
	slices.Sort(ids)
	return c.print(ids)
}

func (s *session) relationList(c *call) error {
	r, err := s.relation(c)
	if err != nil {
		return err
	}
	if c.is("app") {
		return c.print(r.farName(s.unit.Application))
	}
	// Sorted as text, so that unit 10 comes before unit 2.
	units := []juju.UnitName{}
	for _, name := range slices.Sorted(maps.Keys(r.views[s.unit].members)) {
		units = append(units, r.shown(s.unit.Application, name))
	}
	return c.print(units)
}

func (s *session) relationGet(c *call) error {
	r, err := s.relation(c)
	if err != nil {
		return err
	}
	if c.args[0] != "-" {
		return errors.New("jujutest prints only whole bags")
	}
	owner, ours := c.args[1], s.unit.Application.Name
	application := juju.UnitName(owner).Application()
	_, far, _ := r.sides(s.unit.Application)
	theirs := application == r.farName(s.unit.Application)
	if theirs {
		owner, application = far.application.Name+strings.TrimPrefix(owner, application), far.application.Name
	}
	_, exists := r.bags[owner]
	switch {
	case c.is("app") && owner != application || !c.is("app") && owner == application:
		return fmt.Errorf("%q does not go with --app=%s", owner, c.flag("app"))
	case owner == string(s.unit.Name) || owner == ours && s.unit.IsLeader():
	case !theirs:
		return errPermission
	case !c.is("app") && !exists:
		return fmt.Errorf("cannot read settings for unit %q: settings not found", owner)
	}
	content := merge(r.bags[owner].content, nil)
	for _, b := range s.bags {
		if b.relation == r && b.owner == owner {
			content = merge(content, b.changes)
		}
	}
	return c.print(content)
}

func (s *session) relationSet(c *call) error {
	r, err := s.relation(c)
	if err != nil {
		return err
	}
	if c.flag("file") != "-" {
		return errors.New("jujutest takes settings only from --file -")
	}
	pending := pendingBag{relation: r, owner: string(s.unit.Name)}
	if err := yaml.Unmarshal(c.stdin, &pending.changes); err != nil {
		return err
	}
	if c.is("app") {
		if !s.unit.IsLeader() {
			return errors.New("cannot write relation settings")
		}
		pending.owner = s.unit.Application.Name
	}
	s.bags = append(s.bags, pending)
	return nil
}
