// Package opennebula is OpenNebula as a cloud.Provider.
package opennebula

import (
	"context"
	"encoding/xml"
	"errors"
	"fmt"
	"strconv"

	"github.com/OpenNebula/one/src/oca/go/src/goca"
	oneerrors "github.com/OpenNebula/one/src/oca/go/src/goca/errors"

	"leadline/lib/cloud"
)

const (
	api cloud.API = "OpenNebula"

	pageSize = 500
	// visible asks a pool for all that the user may see.
	visible = -2
)

type provider struct {
	client *goca.Client
	config goca.OneConfig
	owner  cloud.Owner
}

// Open returns the provider. It makes no call.
func Open(_ context.Context, credentials cloud.Credentials, owner cloud.Owner) (cloud.Provider, error) {
	if err := credentials.Require("username", "password"); err != nil {
		return nil, err
	}
	if credentials.Endpoint == "" {
		return nil, credentials.Needs("endpoint")
	}
	client, err := credentials.Client()
	config := goca.OneConfig{Endpoint: credentials.Endpoint, Token: credentials.Fields["username"] + ":" + credentials.Fields["password"]}
	return &provider{client: goca.NewClient(config, client), config: config, owner: owner}, err
}

func (p *provider) call(ctx context.Context, method string, args ...any) (reply *goca.Response, err error) {
	err = cloud.Retry(ctx, func() (err error) {
		// The client indexes a reply without counting its values.
		defer func() {
			if recover() != nil {
				err = api.Failed(method, errors.New("the reply is too short"))
			}
		}()
		reply, err = p.client.CallContext(ctx, method, args...)
		return failure(method, err)
	})
	return reply, err
}

func failure(method string, err error) error {
	if refusal, ok := errors.AsType[*oneerrors.ResponseError](err); ok {
		switch refusal.Code {
		case oneerrors.OneAuthenticationError:
			return api.Rejected("no such user and password").WithDetail("%s", refusal.Msg)
		case oneerrors.OneAuthorizationError:
			return api.Forbidden(method, refusal.Msg)
		// A VM refuses an action while it is busy with another, and a group stays in use for a moment.
		case oneerrors.OneActionError:
			return api.Busy(refusal.Msg)
		}
		return api.Failed(method, errors.New(refusal.Msg))
	}
	broken, ok := errors.AsType[*oneerrors.ClientError](err)
	switch {
	case !ok:
		return err
	case broken.Code == oneerrors.ClientRespHTTP && broken.Err == nil:
		_ = broken.HttpResp.Body.Close() // The client leaves it open.
		return api.Status(broken.HttpResp.StatusCode, method, broken.HttpResp.Status)
	case broken.Err != nil:
		return api.Failed(method, broken.Err)
	}
	return api.Failed(method, err)
}

func read[T any](ctx context.Context, p *provider, method string, args ...any) (value T, err error) {
	reply, err := p.call(ctx, method, args...)
	if err != nil {
		return value, err
	}
	if err := xml.Unmarshal([]byte(reply.Body()), &value); err != nil {
		return value, api.Failed(method, fmt.Errorf("cannot read the reply: %w", err))
	}
	return value, nil
}

// pool lists all of a kind. An end below -1 is the size of a page, and makes the start an offset.
func pool[T any](ctx context.Context, p *provider, method string, more ...any) ([]T, error) {
	return cloud.Pages(func(token string) ([]T, string, error) {
		offset, _ := strconv.Atoi(token)
		page, err := read[struct {
			Items []T `xml:",any"`
		}](ctx, p, method, append([]any{visible, offset, -pageSize}, more...)...)
		if len(page.Items) != pageSize {
			return page.Items, "", err
		}
		return page.Items, strconv.Itoa(offset + pageSize), err
	})
}
