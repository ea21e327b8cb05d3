package outside

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"time"

	"leadline/lib/base/disk"
	"leadline/lib/base/layout"
	"leadline/lib/base/pki"
	"leadline/lib/base/reason"
	"leadline/lib/interfaces/tlscerts"
	"leadline/lib/juju"
)

// leastAge keeps a provider that answers with what is no good from being asked without end.
const leastAge = time.Minute

func requestFile(paths layout.Paths) string { return paths.Key(own) + ".csr" }

// Obtain keeps the certificate current through a provider, and returns when it is to be renewed.
// The one in hand serves until the next has come.
func (c Certificate) Obtain(ctx context.Context, relation juju.Relation) (renewAt time.Time, err error) {
	provider, err := relation.RemoteApplication(ctx)
	if err != nil {
		return renewAt, err
	}
	request, madeAt, err := c.request()
	if err != nil {
		return renewAt, err
	}
	answer, refusal, err := tlscerts.Read(ctx, relation, provider, request)
	if issued, unread := answer.Certificate.Certificate(); unread == nil {
		renewAt = issued.NotAfter.Add(-issued.NotAfter.Sub(issued.NotBefore) / 3)
		if (answer.Revoked || c.Now.After(renewAt)) && c.Now.Sub(madeAt).Abs() >= leastAge {
			answer, renewAt = tlscerts.Answer{}, time.Time{}
			request, err = c.newRequest()
		}
	}
	if request != "" {
		err = cmp.Or(tlscerts.Ask(ctx, relation, request), err)
	}
	switch {
	case err != nil:
		return renewAt, err
	case refusal != "":
		return renewAt, reason.Blocked(CodeUnusable, "%s refuses to certify %s: %s", provider, c.Names[0], refusal).WithDetail("%s\nThe names are %v.", refusal, c.Names)
	case answer.Certificate == "" || answer.Revoked:
		awaited := reason.Waiting(CodeAwaited, "%s has yet to certify %s", provider, c.Names[0]).WithFix("see its status")
		if slices.Equal(c.Served(), c.Names) {
			awaited = awaited.At(reason.LevelNote)
		}
		return renewAt, awaited
	}
	if err := c.take(answer.Certificate, answer.Issuers()); err != nil {
		return renewAt, reason.Blocked(CodeUnusable, "the certificate from %s is of no use: %v", provider, err).WithDetail("%v", err)
	}
	return renewAt, nil
}

// request returns the last one, or a new one if that is not for this key and these names.
func (c Certificate) request() (request pki.PEM, madeAt time.Time, err error) {
	key, err := pki.EnsureRSAKey(c.Paths.Key(own))
	if err != nil {
		return "", madeAt, err
	}
	request, _ = pki.Read(requestFile(c.Paths))
	if parsed, err := request.Request(); err == nil && pki.SamePublic(key.Public(), parsed.PublicKey) {
		names := slices.Clone(parsed.DNSNames)
		for _, ip := range parsed.IPAddresses {
			names = append(names, ip.String())
		}
		if slices.Equal(slices.Sorted(slices.Values(names)), slices.Sorted(slices.Values(c.Names))) {
			seconds, _ := strconv.ParseInt(parsed.Subject.SerialNumber, 10, 64)
			return request, time.Unix(seconds, 0), nil
		}
	}
	request, err = c.newRequest()
	return request, c.Now, err
}

// newRequest bears its time, which makes it differ from the one before.
func (c Certificate) newRequest() (pki.PEM, error) {
	key, err := pki.EnsureRSAKey(c.Paths.Key(own))
	if err != nil {
		return "", err
	}
	request, err := pki.NewRequest(c.identity(strconv.FormatInt(c.Now.Unix(), 10)), key)
	if err != nil {
		return "", err
	}
	return request, disk.Write(requestFile(c.Paths), []byte(request), disk.Private)
}
