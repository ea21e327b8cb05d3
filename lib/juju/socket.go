package juju

import (
	"context"
	"errors"
	"net"
	"net/rpc"
	"os"
	"sync"
)

// Socket is the Runner that hands commands to the unit's agent itself. Each of
// Juju's hook commands is a program that does just that, and starting one costs
// more than most commands do. Juju does not promise to keep the protocol, so a
// request that the agent does not take goes through those programs instead.
type Socket struct {
	address, contextID, token string

	dial   sync.Once
	client *rpc.Client
}

type socketRequest struct {
	ContextId   string //nolint:revive // The name is part of the protocol.
	Dir         string
	CommandName string
	Args        []string
	StdinSet    bool
	Stdin       []byte
	Token       string
}

type socketReply struct {
	Code           int
	Stdout, Stderr []byte
}

// NewSocket returns the Runner for a hook with this environment.
func NewSocket(getenv func(string) string) *Socket {
	return &Socket{address: getenv("JUJU_AGENT_SOCKET_ADDRESS"), contextID: getenv("JUJU_CONTEXT_ID"), token: getenv("JUJU_AGENT_TOKEN")}
}

// Run implements Runner.
func (s *Socket) Run(ctx context.Context, cmd Command) ([]byte, error) {
	limited, cancel := context.WithTimeout(ctx, cmd.timeout())
	defer cancel()
	s.dial.Do(func() {
		if conn, err := new(net.Dialer).DialContext(limited, "unix", s.address); err == nil {
			s.client = rpc.NewClient(conn)
		}
	})
	dir, err := os.Getwd()
	if err != nil || s.client == nil {
		return Exec{}.Run(ctx, cmd)
	}
	var reply socketReply
	request := socketRequest{ContextId: s.contextID, Dir: dir, CommandName: cmd.Name, Args: cmd.Args, StdinSet: true, Stdin: cmd.Stdin, Token: s.token}
	select {
	case <-limited.Done():
		return nil, cmd.failure(nil, limited.Err())
	case call := <-s.client.Go("Jujuc.Main", request, &reply, nil).Done:
		if call.Error != nil {
			return Exec{}.Run(ctx, cmd)
		}
	}
	if reply.Code != 0 {
		return nil, cmd.failure(reply.Stderr, errors.New("it gave no reason"))
	}
	return reply.Stdout, nil
}
