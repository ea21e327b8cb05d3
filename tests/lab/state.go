package lab

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"syscall"
	"time"

	"leadline/lib/base/disk"
	"leadline/lib/base/loop"
)

// lockPath is outside the lab's folder, which Down removes.
const lockPath = "/run/leadline-lab.lock"

// ErrDown is returned by whatever needs a running lab when there is none.
var ErrDown = errors.New("the lab is not running: start it with build/lab up")

// state is what one command leaves for the next.
type state struct {
	Bootstrapped bool
	// Resets counts the models made so far; each gets a new name.
	Resets   int
	Machines []*machine
	Faults   []activeFault
}

func (s *state) model() string {
	return fmt.Sprintf("k8s-%d", s.Resets)
}

func (s *state) machine(id ID) (*machine, error) {
	for _, m := range s.Machines {
		if m.ID == id {
			return m, nil
		}
	}
	return nil, fmt.Errorf("the lab has no machine %s: it has %d, numbered from 0; add one with build/lab add-machine", id, len(s.workload()))
}

// workload returns every machine but the controller.
func (s *state) workload() []*machine {
	return slices.DeleteFunc(slices.Clone(s.Machines), func(m *machine) bool { return m.ID == Controller })
}

func (l *Lab) load() (*state, error) {
	s := new(state)
	data, err := os.ReadFile(l.path("state.json"))
	if errors.Is(err, fs.ErrNotExist) {
		return s, nil
	}
	if err == nil {
		err = json.Unmarshal(data, s)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot read the lab's state in %s: %w", l.dir, err)
	}
	return s, nil
}

func (l *Lab) save(s *state) error {
	data, err := json.MarshalIndent(s, "", "  ")
	if err != nil {
		return err
	}
	return disk.Write(l.path("state.json"), data, disk.Private)
}

// CheckUp returns ErrDown unless the lab is up.
func (l *Lab) CheckUp() error {
	_, err := l.running()
	return err
}

// running returns the state of a lab that is up.
func (l *Lab) running() (*state, error) {
	s, err := l.load()
	if err == nil && (!s.Bootstrapped || !disk.Exists(namespacePath(switchName))) {
		return nil, ErrDown
	}
	return s, err
}

// change runs do on a lab that is up, alone, and keeps the state that it
// leaves even if it fails: what was half made must still be found.
func (l *Lab) change(ctx context.Context, do func(*state) error) error {
	return locked(ctx, func() error {
		s, err := l.running()
		if err != nil {
			return err
		}
		return errors.Join(do(s), l.save(s))
	})
}

func locked(ctx context.Context, do func() error) error {
	file, err := os.OpenFile(lockPath, os.O_CREATE|os.O_RDWR, disk.Private)
	if err != nil {
		return fmt.Errorf("cannot lock the lab: %w", err)
	}
	defer file.Close()
	err = retry(ctx, 15*time.Minute, func(context.Context) error {
		return syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
	})
	if err != nil {
		return fmt.Errorf("cannot lock the lab, which another command is changing: %w", err)
	}
	return do()
}

// retry calls try until it succeeds, and returns its last error if it never does.
func retry(ctx context.Context, limit time.Duration, try func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	for {
		if err := try(ctx); err == nil || !loop.Sleep(ctx, 50*time.Millisecond) {
			return err
		}
	}
}
