// Package gce is Google Compute Engine as a cloud.Provider.
package gce

import (
	"cmp"
	"context"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"

	"cloud.google.com/go/auth"
	compute "google.golang.org/api/compute/v1"
	"google.golang.org/api/googleapi"
	"google.golang.org/api/option"

	"leadline/lib/cloud"
)

const (
	api cloud.API = "GCE"

	usualEndpoint = "https://compute.googleapis.com"
	usualTokenURI = "https://oauth2.googleapis.com/token"
)

// key is a service account's key file.
type key struct {
	Type       string `json:"type"`
	Project    string `json:"project_id"`
	KeyID      string `json:"private_key_id,omitempty"`
	PrivateKey string `json:"private_key"`
	Email      string `json:"client_email"`
	TokenURI   string `json:"token_uri"`
}

type provider struct {
	*compute.Service
	key    key
	owner  cloud.Owner
	bearer *bearer
}

// Open returns the provider. It makes no call.
func Open(ctx context.Context, credentials cloud.Credentials, owner cloud.Owner) (cloud.Provider, error) {
	account, err := readKey(credentials)
	if err != nil {
		return nil, err
	}
	client, err := credentials.Client()
	if err != nil {
		return nil, err
	}
	tokens, err := auth.New2LOTokenProvider(&auth.Options2LO{
		Email: account.Email, PrivateKey: []byte(account.PrivateKey), PrivateKeyID: account.KeyID,
		TokenURL: account.TokenURI, Scopes: []string{compute.ComputeScope}, Client: client,
	})
	if err != nil {
		return nil, credentials.Invalid(err.Error())
	}
	p := &provider{key: account, owner: owner, bearer: &bearer{tokens: tokens, next: client.Transport}}
	p.Service, err = compute.NewService(ctx,
		option.WithHTTPClient(&http.Client{Transport: p.bearer, Timeout: client.Timeout}), option.WithEndpoint(basePath(credentials.Endpoint)))
	return p, err
}

// basePath completes a bare host, which is what Juju gives.
func basePath(endpoint string) string {
	endpoint = strings.TrimSuffix(cmp.Or(endpoint, usualEndpoint), "/")
	if parsed, err := url.Parse(endpoint); err == nil && parsed.Path == "" {
		endpoint += "/compute/v1"
	}
	return endpoint + "/"
}

func readKey(c cloud.Credentials) (key, error) {
	k := key{Email: c.Fields["client-email"], PrivateKey: c.Fields["private-key"], TokenURI: c.Fields["token-uri"]}
	switch file := c.Fields["file"]; {
	case file == "" && k.Email == "":
		return k, c.Require("file")
	case file != "" && json.Unmarshal([]byte(file), &k) != nil:
		return k, c.Invalid("file does not hold a JSON key")
	}
	k.Type, k.Project, k.TokenURI = "service_account", cmp.Or(c.Fields["project-id"], k.Project), cmp.Or(k.TokenURI, usualTokenURI)
	if block, _ := pem.Decode([]byte(k.PrivateKey)); block == nil || k.Email == "" {
		return k, c.Invalid("no service account's email and private key")
	}
	if k.Project == "" {
		return k, c.Require("project-id")
	}
	return k, nil
}

// bearer signs requests with a token, which it fetches when it has no valid one.
type bearer struct {
	tokens auth.TokenProvider
	next   http.RoundTripper
	token  atomic.Pointer[auth.Token]
}

func (b *bearer) RoundTrip(request *http.Request) (_ *http.Response, err error) {
	token := b.token.Load()
	if !token.IsValid() {
		if token, err = b.tokens.Token(request.Context()); err != nil {
			return nil, tokenFailure(err)
		}
		b.token.Store(token)
	}
	request = request.Clone(request.Context())
	request.Header.Set("Authorization", "Bearer "+token.Value)
	return b.next.RoundTrip(request)
}

func tokenFailure(err error) error {
	const call = "signing in"
	refusal, ok := errors.AsType[*auth.Error](err)
	if !ok || refusal.Response == nil {
		return api.Failed(call, err)
	}
	var said struct {
		Code        string `json:"error"`
		Description string `json:"error_description"`
	}
	status := refusal.Response.StatusCode
	if json.Unmarshal(refusal.Body, &said) == nil && said.Code != "" && status <= http.StatusForbidden {
		return api.Rejected(cmp.Or(said.Description, said.Code))
	}
	return api.Status(status, call, refusal.Response.Status)
}

// call makes a request that needs a permission. It signs in again if the token has expired.
// An error gives an empty reply.
func call[T any](ctx context.Context, p *provider, permission string, do func(...googleapi.CallOption) (*T, error)) (reply *T, err error) {
	err = cloud.Retry(ctx, func() error {
		if reply, err = do(); hasStatus(err, http.StatusUnauthorized) {
			p.bearer.token.Store(nil)
			reply, err = do()
		}
		if err == nil && reply == nil {
			err = errors.New("the reply is empty")
		}
		return failure(permission, err)
	})
	return cmp.Or(reply, new(T)), err
}

func hasStatus(err error, status int) bool {
	refusal, ok := errors.AsType[*googleapi.Error](err)
	return ok && refusal.Code == status
}

var requiredPermission = regexp.MustCompile(`Required '([\w.]+)' permission`)

func failure(permission string, err error) error {
	refusal, ok := errors.AsType[*googleapi.Error](err)
	switch {
	case err == nil:
		return nil
	case !ok:
		return api.Failed(permission, err)
	}
	because := func(reasons ...string) bool {
		return slices.ContainsFunc(refusal.Errors, func(item googleapi.ErrorItem) bool { return slices.Contains(reasons, item.Reason) })
	}
	said := cmp.Or(refusal.Message, http.StatusText(refusal.Code))
	// GCE gives 403 to a rate limit and to a disabled API too.
	switch {
	case because("rateLimitExceeded", "userRateLimitExceeded", "resourceNotReady", "conditionNotMet"):
		return api.Busy(said)
	case because("accessNotConfigured", "quotaExceeded"):
		return api.Failed(permission, errors.New(said))
	}
	if named := requiredPermission.FindStringSubmatch(said); named != nil {
		permission = named[1]
	}
	return api.Status(refusal.Code, permission, said)
}

// operate makes a request that starts an operation in a project, and waits for its end.
func (p *provider) operate(ctx context.Context, project, permission string, do func(...googleapi.CallOption) (*compute.Operation, error)) error {
	operation, err := call(ctx, p, permission, do)
	for attempt := 0; err == nil && operation.Status != "DONE"; attempt++ {
		switch {
		case operation.Name == "":
			return api.Failed(permission, errors.New("the reply names no operation"))
		case attempt > 0 && !cloud.Pause(ctx, attempt-1):
			return api.Failed(permission, ctx.Err())
		case operation.Zone != "":
			operation, err = call(ctx, p, "compute.zoneOperations.get", p.ZoneOperations.Get(project, nameOf(operation.Zone), operation.Name).Context(ctx).Do)
		default:
			operation, err = call(ctx, p, "compute.globalOperations.get", p.GlobalOperations.Get(project, operation.Name).Context(ctx).Do)
		}
	}
	if err != nil || operation.Error == nil || len(operation.Error.Errors) == 0 {
		return err
	}
	first := operation.Error.Errors[0]
	return api.Failed(permission, fmt.Errorf("%s (%s)", first.Message, first.Code))
}

// nameOf returns the name at the end of a resource's URL.
func nameOf(link string) string { return link[strings.LastIndex(link, "/")+1:] }

// projectOf returns the project in a resource's URL. That of a shared network is not the key's.
func projectOf(link string) string {
	_, rest, _ := strings.Cut(link, "projects/")
	project, _, _ := strings.Cut(rest, "/")
	return project
}
