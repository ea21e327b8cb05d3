// Package registry is how a node reaches private registries and mirrors: the
// option that describes them, their secrets, and containerd's files.
package registry

import (
	"context"
	"crypto/x509"
	"errors"
	"strings"

	"leadline/lib/base/options"
	"leadline/lib/base/reason"
	"leadline/lib/juju"
)

// CodeSecret is a registry's or a catalog's secret that cannot be read or used.
const CodeSecret reason.Code = "registry-secret"

// Login is what a server needs of us, and we of it. Any part may be empty.
type Login struct {
	Username string `json:"username,omitempty"`
	Password string `json:"password,omitempty"`
	// CA is trusted for this server, beside the machine's own authorities.
	CA string `json:"ca-cert,omitempty"`
}

// NewLogin checks a login, and drops the line ends that come with a value from a file.
func NewLogin(username, password, ca string) (Login, error) {
	login := Login{
		Username: strings.TrimSpace(username),
		Password: strings.TrimRight(password, "\r\n"),
		CA:       strings.TrimSpace(options.Text([]byte(ca))),
	}
	switch {
	case (login.Username == "") != (login.Password == ""):
		return Login{}, errors.New("username and password go together")
	case strings.Contains(login.Username, ":"):
		return Login{}, errors.New("a username cannot hold a colon")
	case login.CA != "" && !x509.NewCertPool().AppendCertsFromPEM([]byte(login.CA)):
		return Login{}, errors.New("ca-cert holds no certificate in PEM")
	}
	return login, nil
}

// ReadLogin returns the login in an operator's secret, and the zero Login for no secret.
func ReadLogin(ctx context.Context, h *juju.Hook, secret juju.SecretID) (Login, error) {
	if secret == "" {
		return Login{}, nil
	}
	fields, err := h.UserSecret(ctx, secret)
	if err != nil {
		return Login{}, err
	}
	if fields == nil {
		return Login{}, reason.Blocked(CodeSecret, "cannot read a registry's secret").WithFix("juju grant-secret %s %s", secret, h.Unit.Application())
	}
	login, err := NewLogin(fields["username"], fields["password"], fields["ca-cert"])
	if err == nil && login == (Login{}) {
		err = errors.New("it has no username, password or ca-cert")
	}
	if err != nil {
		return Login{}, reason.Blocked(CodeSecret, "%s: %v", secret, err).WithFix("juju update-secret")
	}
	return login, nil
}
