package juju_test

import (
	"errors"
	"fmt"
	"net"
	"net/rpc"
	"path/filepath"
	"testing"

	"leadline/lib/juju"
)

// Jujuc is the agent's end. Package rpc wants it and its types exported.
type (
	Jujuc   struct{}
	Request struct {
		CommandName, Token string
		Args               []string
		Stdin              []byte
	}
	Reply struct {
		Code           int
		Stdout, Stderr []byte
	}
)

func (Jujuc) Main(request Request, reply *Reply) error {
	switch request.CommandName {
	case "echo":
		return errors.New("bad request")
	case "secret-get":
		*reply = Reply{Code: 1, Stderr: []byte("ERROR permission denied\n")}
	default:
		reply.Stdout = fmt.Append(nil, request.Token, request.Args, string(request.Stdin))
	}
	return nil
}

func TestSocketFallsBackOnThePrograms(t *testing.T) {
	env := map[string]string{"JUJU_AGENT_SOCKET_ADDRESS": filepath.Join(t.TempDir(), "s"), "JUJU_AGENT_TOKEN": "token"}
	run := func(cmd juju.Command) string {
		out, err := juju.NewSocket(func(name string) string { return env[name] }).Run(t.Context(), cmd)
		return fmt.Sprintf("%s, %v", out, err)
	}
	echo := juju.Command{Name: "echo", Args: []string{"-n", "program"}}
	if got := run(echo); got != "program, <nil>" {
		t.Errorf("with no socket: %s", got)
	}

	server := rpc.NewServer()
	listener, err := new(net.ListenConfig).Listen(t.Context(), "unix", env["JUJU_AGENT_SOCKET_ADDRESS"])
	if err := errors.Join(err, server.Register(Jujuc{})); err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	go server.Accept(listener)
	for want, cmd := range map[string]juju.Command{
		"token[a b]in, <nil>":                    {Name: "relation-set", Args: []string{"a", "b"}, Stdin: []byte("in")},
		", secret-get failed: permission denied": {Name: "secret-get"},
		"program, <nil>":                         echo,
	} {
		if got := run(cmd); got != want {
			t.Errorf("%s: got %q, want %q", cmd.Name, got, want)
		}
	}
}
