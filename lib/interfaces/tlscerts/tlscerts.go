// Package tlscerts is the requirer's end of Juju's `tls-certificates` interface, in version 1
// of its schema: a unit sends requests, and the provider answers in its application's data.
package tlscerts

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"strings"

	"leadline/lib/base/pki"
	"leadline/lib/base/stored"
	"leadline/lib/juju"
)

// Endpoint is the name of the master's end.
const Endpoint = "certificates"

const (
	requestsKey = "certificate_signing_requests"
	answersKey  = "certificates"
	refusalsKey = "request_errors"
)

type request struct {
	Request string `json:"certificate_signing_request"`
	// CA asks for a CA's certificate. Canonical's library passes over a request that leaves it out.
	CA bool `json:"ca"`
}

// Answer is what a provider has issued.
type Answer struct {
	Request     pki.PEM `json:"certificate_signing_request"`
	Certificate pki.PEM `json:"certificate"`
	CA          pki.PEM `json:"ca"`
	// Chain has been given in either order, and with or without the other two.
	Chain   []pki.PEM `json:"chain"`
	Revoked bool      `json:"revoked"`
}

// Issuers returns all the certificates that may lead from the answer's own to a root.
func (a Answer) Issuers() pki.PEM {
	all := a.CA
	for _, cert := range a.Chain {
		all += "\n" + cert
	}
	return all
}

type refusal struct {
	Request pki.PEM `json:"csr"`
	Error   struct {
		Message string `json:"message"`
		Reason  string `json:"reason"`
	} `json:"error"`
}

// Ask makes this the unit's one request. A provider answers each request once, so a renewal takes another.
func Ask(ctx context.Context, relation juju.Relation, csr pki.PEM) error {
	data, err := json.Marshal([]request{{Request: strings.TrimSpace(string(csr))}})
	if err != nil {
		return err
	}
	return relation.Mine().Set(ctx, map[string]string{requestsKey: string(data)})
}

// Read returns the answer to a request, or else the provider's reason for giving none. Both are zero until it has said either.
func Read(ctx context.Context, relation juju.Relation, provider string, csr pki.PEM) (answer Answer, refused string, err error) {
	bag, err := relation.Application(provider).Get(ctx)
	if err != nil {
		return answer, "", err
	}
	var answers []Answer
	var refusals []refusal
	if err := errors.Join(json.Unmarshal([]byte(cmp.Or(bag[answersKey], "[]")), &answers), json.Unmarshal([]byte(cmp.Or(bag[refusalsKey], "[]")), &refusals)); err != nil {
		return answer, "", stored.Malformed("the data of "+provider, err)
	}
	for _, given := range answers {
		if same(given.Request, csr) && (answer.Certificate == "" || answer.Revoked) {
			answer = given
		}
	}
	for _, given := range refusals {
		if same(given.Request, csr) && answer.Certificate == "" {
			refused = cmp.Or(given.Error.Reason, given.Error.Message, "it gives no reason")
		}
	}
	return answer, refused, nil
}

// same goes by content, since providers lay the text out anew.
func same(a, b pki.PEM) bool {
	first, firstErr := a.Request()
	second, secondErr := b.Request()
	return firstErr == nil && secondErr == nil && bytes.Equal(first.Raw, second.Raw)
}
