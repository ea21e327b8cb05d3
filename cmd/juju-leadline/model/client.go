// Package model is a small typed client for a Juju model, for programs that
// run on an operator's machine. It links Juju's API client, so no hook imports it.
package model

import (
	"context"
	"errors"
	"fmt"
	"net"
	"time"

	"github.com/juju/juju/api"
	"github.com/juju/juju/juju"
)

const (
	connectLimit = 30 * time.Second
	callLimit    = time.Minute
)

// DialFunc opens a connection, as net.Dialer.DialContext does.
type DialFunc func(ctx context.Context, network, address string) (net.Conn, error)

// Options say which model to reach and how. The zero value means the model
// that the juju command would use.
type Options struct {
	// Model is written as for juju -m: "name", "owner/name" or "controller:name".
	Model string
	// Controller applies when Model names none.
	Controller string
	// DataDir is a client store to use in place of $JUJU_DATA. It is only
	// read, and the JUJU_MODEL and JUJU_CONTROLLER variables do not apply to it.
	DataDir string
	// Dial, if set, opens every connection to the controller.
	Dial DialFunc
}

// Client is a connection to one model. It is safe for concurrent use.
type Client struct {
	*connection
	model Model
}

// Connect logs in to a model with the credentials in Juju's client store.
func Connect(ctx context.Context, options Options) (*Client, error) {
	target, err := findTarget(options)
	if err != nil {
		return nil, err
	}
	model, err := target.resolve(ctx)
	if err != nil {
		return nil, err
	}
	conn, err := target.connect(ctx, model.UUID)
	if err != nil {
		return nil, err
	}
	return &Client{connection: conn, model: model}, nil
}

// Model returns the model that the client is connected to.
func (c *Client) Model() Model { return c.model }

// User returns the name of the Juju user who is logged in.
func (c *Client) User() string { return c.api.AuthTag().Id() }

type connection struct {
	api    api.Connection
	relays []*relay
}

// Close ends the connection, and with it every call and watch.
func (c *connection) Close() error {
	var err error
	if c.api != nil {
		err = c.api.Close()
	}
	for _, r := range c.relays {
		err = errors.Join(err, r.close())
	}
	return err
}

// connect logs in to a model, or to the controller itself if uuid is empty.
func (t *target) connect(ctx context.Context, uuid string) (*connection, error) {
	account, err := t.store.AccountDetails(t.controller)
	if err != nil {
		return nil, fmt.Errorf("cannot log in to controller %s: %w; run juju login", t.controller, err)
	}
	// Juju takes no context, so a connection that arrives too late is closed on arrival.
	ctx, cancel := context.WithTimeout(ctx, connectLimit+5*time.Second)
	defer cancel()
	conn, err := await(ctx, func() (*connection, error) {
		conn := new(connection)
		opts, err := t.dialOpts()
		if err != nil {
			return nil, err
		}
		opened, err := juju.NewAPIConnection(juju.NewAPIConnectionParams{
			ControllerName: t.controller,
			Store:          t.store,
			AccountDetails: account,
			ModelUUID:      uuid,
			DialOpts:       opts,
			OpenAPI: func(info *api.Info, opts api.DialOpts) (api.Connection, error) {
				if err := conn.divert(ctx, info, t.dial); err != nil {
					return nil, err
				}
				return api.Open(info, opts)
			},
		})
		if err == nil {
			conn.api, err = opened, ctx.Err()
		}
		if err != nil {
			return nil, errors.Join(err, conn.Close())
		}
		return conn, nil
	})
	if err != nil {
		return nil, fmt.Errorf("cannot connect to controller %s: %w", t.controller, err)
	}
	return conn, nil
}

// request calls a facade directly, where its client package would be much to compile for one method.
func (c *connection) request(facade, method string, args, response any) error {
	return c.api.APICall(facade, c.api.BestFacadeVersion(facade), "", method, args, response)
}

// call makes one request, which Juju's client would let run for ever.
func call[T any](ctx context.Context, request func() (T, error)) (T, error) {
	ctx, cancel := context.WithTimeout(ctx, callLimit)
	defer cancel()
	return await(ctx, request)
}

// await returns what request does, unless ctx ends first.
func await[T any](ctx context.Context, request func() (T, error)) (T, error) {
	type answer struct {
		value T
		err   error
	}
	done := make(chan answer, 1)
	go func() {
		value, err := request()
		done <- answer{value, err}
	}()
	select {
	case a := <-done:
		return a.value, a.err
	case <-ctx.Done():
		var zero T
		return zero, context.Cause(ctx)
	}
}
