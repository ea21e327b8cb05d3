// Package openstack is OpenStack's Neutron as a cloud.Provider.
package openstack

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"slices"

	"github.com/gophercloud/gophercloud/v2"
	"github.com/gophercloud/gophercloud/v2/openstack"
	"github.com/gophercloud/gophercloud/v2/pagination"

	"leadline/lib/cloud"
)

const (
	api cloud.API = "OpenStack"

	pageSize = 1000
)

type provider struct {
	neutron     *gophercloud.ServiceClient
	credentials cloud.Credentials
	account     gophercloud.AuthOptions
	owner       cloud.Owner
}

// Open signs in to Keystone, and finds Neutron.
func Open(ctx context.Context, credentials cloud.Credentials, owner cloud.Owner) (cloud.Provider, error) {
	account, err := readAccount(credentials)
	if err != nil {
		return nil, err
	}
	client, err := credentials.Client()
	if err != nil {
		return nil, err
	}
	session, err := openstack.NewClient(credentials.Endpoint)
	if err != nil {
		return nil, api.Failed("signing in", err)
	}
	session.HTTPClient = *client
	p := &provider{credentials: credentials, account: account, owner: owner}
	return p, call(ctx, "signing in", func() error {
		if err := openstack.Authenticate(ctx, session, account); err != nil {
			return err
		}
		p.neutron, err = openstack.NewNetworkV2(session, gophercloud.EndpointOpts{Region: credentials.Region})
		return err
	})
}

func readAccount(c cloud.Credentials) (gophercloud.AuthOptions, error) {
	f := c.Fields
	account := gophercloud.AuthOptions{IdentityEndpoint: c.Endpoint, AllowReauth: true}
	if c.Endpoint == "" {
		return account, c.Needs("endpoint")
	}
	if f["application-credential-id"] != "" {
		account.ApplicationCredentialID, account.ApplicationCredentialSecret = f["application-credential-id"], f["application-credential-secret"]
		return account, c.Require("application-credential-secret")
	}
	account.Username, account.Password, account.DomainName = f["username"], f["password"], cmp.Or(f["user-domain-name"], f["domain-name"], "Default")
	account.TenantID, account.TenantName = f["tenant-id"], f["tenant-name"]
	switch {
	case account.TenantID != "":
		account.TenantName, account.Scope = "", &gophercloud.AuthScope{ProjectID: account.TenantID}
	case account.TenantName != "":
		account.Scope = &gophercloud.AuthScope{ProjectName: account.TenantName, DomainName: cmp.Or(f["project-domain-name"], f["domain-name"], account.DomainName)}
	}
	return account, c.Require("username", "password")
}

// call makes requests that need one of Neutron's policies. An error of one of the harmless types is none.
func call(ctx context.Context, policy string, do func() error, harmless ...string) error {
	return cloud.Retry(ctx, func() error {
		err := do()
		if again, ok := errors.AsType[*gophercloud.ErrUnableToReauthenticate](err); ok {
			err = again.ErrReauth
		}
		refusal, ok := errors.AsType[gophercloud.ErrUnexpectedResponseCode](err)
		switch {
		case err == nil:
			return nil
		case !ok:
			return api.Failed(policy, err)
		}
		var body struct {
			Neutron  struct{ Type, Message string } `json:"NeutronError"`
			Keystone struct{ Message string }       `json:"error"`
		}
		_ = json.Unmarshal(refusal.Body, &body) // A proxy's refusal has only its status.
		said := cmp.Or(body.Neutron.Message, body.Keystone.Message, http.StatusText(refusal.Actual))
		switch {
		case slices.Contains(harmless, body.Neutron.Type):
			return nil
		case refusal.Actual == http.StatusPreconditionFailed:
			return api.Busy(said)
		}
		return api.Status(refusal.Actual, policy, said)
	})
}

// resource is anything that Neutron lists.
type resource interface{ id() string }

// list asks for each page by itself, so that a rate limit costs one page and not the listing.
func list[T resource](ctx context.Context, policy, key string, pages func(marker string) pagination.Pager) ([]T, error) {
	return cloud.Pages(func(marker string) (items []T, next string, err error) {
		err = call(ctx, policy, func() error {
			return pages(marker).EachPage(ctx, func(_ context.Context, page pagination.Page) (bool, error) {
				var body map[string]json.RawMessage
				raw, err := json.Marshal(page.GetBody())
				if err = cmp.Or(err, json.Unmarshal(raw, &body), json.Unmarshal(body[key], &items)); err != nil {
					return false, err
				}
				link, err := page.NextPageURL()
				if link != "" && len(items) > 0 {
					next = items[len(items)-1].id()
				}
				return false, err
			})
		})
		return items, next, err
	})
}
