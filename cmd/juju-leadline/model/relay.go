package model

import (
	"context"
	"fmt"
	"io"
	"net"
	"slices"

	"github.com/juju/juju/api"
)

// divert points info at relays that reach its addresses through dial. Juju's
// own dial option is not enough: log streams do not use it.
func divert(ctx context.Context, info *api.Info, dial DialFunc) (err error) {
	if dial == nil {
		return nil
	}
	info.Addrs = slices.Clone(info.Addrs)
	for i, address := range info.Addrs {
		if info.Addrs[i], err = startRelay(ctx, dial, address); err != nil {
			return err
		}
	}
	return nil
}

// startRelay returns a loopback address whose connections it carries to
// another, until ctx ends. TLS passes through it untouched.
func startRelay(ctx context.Context, dial DialFunc, address string) (string, error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
	if err != nil {
		return "", fmt.Errorf("cannot relay to %s: %w", address, err)
	}
	context.AfterFunc(ctx, func() { _ = listener.Close() })
	go func() {
		for {
			near, err := listener.Accept()
			if err != nil {
				return
			}
			go carry(ctx, near, dial, address)
		}
	}()
	return listener.Addr().String(), nil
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
