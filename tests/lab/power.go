package lab

import (
	"context"
	"fmt"
	"net/netip"
	"slices"
)

// PowerOff pulls a machine's plug. Its disks stay as they were.
func (l *Lab) PowerOff(ctx context.Context, id ID) error {
	return l.change(ctx, func(s *state) error {
		m, err := s.machine(id)
		if err != nil {
			return err
		}
		return s.powerOff(ctx, m)
	})
}

func (s *state) powerOff(ctx context.Context, m *machine) error {
	s.forget(m)
	return m.halt(ctx)
}

// forget drops the faults that lived in a machine's memory.
func (s *state) forget(m *machine) {
	s.Faults = slices.DeleteFunc(s.Faults, func(f activeFault) bool { return f.endsWith(m.ID) })
}

// PowerOn boots a machine that is off: at a new address, or at its last if address is the zero value.
func (l *Lab) PowerOn(ctx context.Context, id ID, address netip.Addr) error {
	return l.change(ctx, func(s *state) error {
		m, err := s.machine(id)
		if err != nil {
			return err
		}
		if address.IsValid() && address != m.Address {
			if m.on() {
				return fmt.Errorf("cannot move machine %s while it is on: run build/lab poweroff %[1]s", id)
			}
			if err := s.checkFree(id, address); err != nil {
				return err
			}
			m.Address = address
			if err := l.filterFaults(ctx, s); err != nil {
				return err
			}
		}
		return l.powerOn(ctx, s, m)
	})
}

func (l *Lab) powerOn(ctx context.Context, s *state, m *machine) (err error) {
	if m.on() {
		return nil
	}
	// A machine that shut itself down has left its namespace and cgroups behind.
	if err := s.powerOff(ctx, m); err != nil {
		return err
	}
	if m.Cgroups, err = planCgroups(m.name()); err != nil {
		return err
	}
	if err := l.save(s); err != nil {
		return err
	}
	return l.boot(ctx, m, s.mtu(m))
}

// checkFree returns why a machine cannot take an address, if it cannot.
func (s *state) checkFree(id ID, address netip.Addr) error {
	first, last := ID(0).address(), netip.MustParseAddr("10.77.0.254")
	if id == Controller {
		return fmt.Errorf("cannot move the controller from %s", Controller.address())
	}
	if address.Less(first) || last.Less(address) {
		return fmt.Errorf("cannot give machine %s the address %s: choose one from %s to %s", id, address, first, last)
	}
	for _, m := range s.Machines {
		if m.Address == address {
			return fmt.Errorf("cannot give machine %s the address %s: machine %s has it", id, address, m.ID)
		}
	}
	return nil
}

// Address returns a machine's present address.
func (l *Lab) Address(id ID) (netip.Addr, error) {
	s, err := l.running()
	if err != nil {
		return netip.Addr{}, err
	}
	m, err := s.machine(id)
	if err != nil {
		return netip.Addr{}, err
	}
	return m.Address, nil
}
