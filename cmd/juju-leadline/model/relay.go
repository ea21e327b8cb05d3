package model

import (
	"context"
	"fmt"
	"io"
	"net"

	"github.com/juju/juju/api"
)

// divert points info at relays that reach its addresses through dial. Juju's
// own dial option is not enough: log streams do not use it.
func (c *connection) divert(ctx context.Context, info *api.Info, dial DialFunc) error {
	if dial == nil {
		return nil
	}
	var addresses []string
	for _, address := range info.Addrs {
		r, err := startRelay(ctx, dial, address)
		if err != nil {
			return err
		}
		c.relays = append(c.relays, r)
		addresses = append(addresses, r.listener.Addr().String())
	}
	info.Addrs = addresses
	return nil
}

// relay carries connections from a loopback port to one address. TLS passes through it untouched.
type relay struct {
	listener net.Listener
	stop     context.CancelFunc
}

func startRelay(ctx context.Context, dial DialFunc, address string) (*relay, error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
	if err != nil {
		return nil, fmt.Errorf("cannot relay to %s: %w", address, err)
	}
	ctx, stop := context.WithCancel(context.WithoutCancel(ctx))
	go func() {
		for {
			near, err := listener.Accept()
			if err != nil {
				return
			}
			go carry(ctx, near, dial, address)
		}
	}()
	return &relay{listener: listener, stop: stop}, nil
}

// carry copies both ways until either end closes; the caller learns of any failure from that.
func carry(ctx context.Context, near net.Conn, dial DialFunc, address string) {
	defer near.Close()
	far, err := dial(ctx, "tcp", address)
	if err != nil {
		return
	}
	defer far.Close()
	ctx, done := context.WithCancel(ctx)
	defer done()
	pump := func(to, from net.Conn) {
		_, _ = io.Copy(to, from)
		done()
	}
	go pump(near, far)
	go pump(far, near)
	<-ctx.Done()
}

func (r *relay) close() error {
	r.stop()
	return r.listener.Close()
}
