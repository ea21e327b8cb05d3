// Package model is a small typed client for a Juju model, for programs that
// run on an operator's machine. It links Juju's API client, so no hook imports it.
package model

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"time"

	"github.com/go-macaroon-bakery/macaroon-bakery/v3/httpbakery"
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
	api        api.Connection
	stopRelays context.CancelFunc
}

// Close ends the connection, and with it every call and watch.
func (c *connection) Close() error {
	defer c.stopRelays()
	return c.api.Close()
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
		// After juju login the store holds a cookie, not a password.
		jar, err := t.store.CookieJar(t.controller)
		if err != nil {
			return nil, err
		}
		opts := api.DefaultDialOpts()
		opts.Timeout, opts.RetryDelay = connectLimit, 500*time.Millisecond
		opts.BakeryClient = httpbakery.NewClient()
		opts.BakeryClient.Jar = jar
		relays, stopRelays := context.WithCancel(context.WithoutCancel(ctx))
		opened, err := juju.NewAPIConnection(juju.NewAPIConnectionParams{
			ControllerName: t.controller,
			Store:          t.store,
			AccountDetails: account,
			ModelUUID:      uuid,
			DialOpts:       opts,
			OpenAPI: func(info *api.Info, opts api.DialOpts) (api.Connection, error) {
				if err := divert(relays, info, t.dial); err != nil {
					return nil, err
				}
				return api.Open(info, opts)
			},
		})
		if err == nil && ctx.Err() != nil {
			err = errors.Join(ctx.Err(), opened.Close())
		}
		if err != nil {
			stopRelays()
			return nil, err
		}
		return &connection{api: opened, stopRelays: stopRelays}, nil
	})
	if err != nil {
		return nil, fmt.Errorf("cannot connect to controller %s: %w", t.controller, err)
	}
	return conn, nil
}

// facade is one of the controller's APIs, with a version that Juju 4 serves. Juju's library may be too
// old to know of that one, in which the methods that this package calls take and return the same.
type facade struct {
	name    string
	inJuju4 int
}

// request calls a facade directly, at the newest version that the library and the controller share, or else at Juju 4's.
func request[T any](ctx context.Context, c *connection, f facade, method string, args any) (T, error) {
	return call(ctx, func() (response T, err error) {
		err = c.api.APICall(f.name, cmp.Or(c.api.BestFacadeVersion(f.name), f.inJuju4), "", method, args, &response)
		return response, err
	})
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
