package cloud

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"strings"

	"leadline/lib/base/options"
	"leadline/lib/base/reason"
	"leadline/lib/juju"
)

const (
	// CodeNoCredentials is an integrator that has neither trust nor a readable secret.
	CodeNoCredentials reason.Code = "cloud-no-credentials"
	// CodeBadCredentials is credentials with a part missing or malformed.
	CodeBadCredentials reason.Code = "cloud-credentials-invalid"
	// CodeUnsupported is a cloud that has no firewall for the integrator to read.
	CodeUnsupported reason.Code = "cloud-unsupported"
)

// Kind is which cloud it is, as the option provider and Juju spell it.
type Kind string

// The clouds.
const (
	GCE        Kind = "gce"
	EC2        Kind = "ec2"
	OpenStack  Kind = "openstack"
	OpenNebula Kind = "opennebula"
)

func parseKind(text string) (Kind, bool) {
	kind, known := map[string]Kind{
		"gce": GCE, "gcp": GCE, "google": GCE, "ec2": EC2, "aws": EC2, "openstack": OpenStack, "opennebula": OpenNebula,
	}[strings.ToLower(text)]
	return kind, known
}

// Credentials are all that it takes to call a cloud.
type Credentials struct {
	Kind             Kind
	Endpoint, Region string
	// Fields have the names of Juju's credential attributes.
	Fields         map[string]string
	CACertificates []string
	SkipVerify     bool
	Proxy          juju.Proxy
	// Secret is whether they come from the operator's secret, and not from trust.
	Secret bool
}

// credentialOptions are those of the integrator's options that say how to reach the cloud.
type credentialOptions struct {
	Secret   juju.SecretID `json:"credentials-secret"`
	Provider string        `json:"provider"`
	Endpoint string        `json:"endpoint"`
	Region   string        `json:"region"`
}

// ReadCredentials returns those of the operator's secret if one is named, or
// else those of the model. No hook tells of their rotation, so none are kept.
func ReadCredentials(ctx context.Context, hook *juju.Hook) (Credentials, error) {
	given, err := juju.Config[credentialOptions](ctx, hook)
	if err != nil {
		return Credentials{}, err
	}
	c := Credentials{Endpoint: options.Trim(given.Endpoint), Region: options.Trim(given.Region), Proxy: hook.Proxy, Secret: given.Secret != ""}
	if provider := options.Trim(given.Provider); provider != "" {
		var known bool
		if c.Kind, known = parseKind(provider); !known {
			return c, options.Invalid("provider", fmt.Errorf("%q is not gce, ec2, openstack or opennebula", reason.Cut(provider, 30)))
		}
	}
	if err := checkEndpoint(c.Endpoint); err != nil {
		return c, options.Invalid("endpoint", err)
	}
	if c.Secret {
		return c.fromSecret(ctx, hook, given.Secret)
	}
	return c.fromTrust(ctx, hook)
}

func (c Credentials) fromSecret(ctx context.Context, hook *juju.Hook, id juju.SecretID) (Credentials, error) {
	application := hook.Unit.Application()
	if c.Kind == "" {
		return c, reason.Blocked(CodeNoCredentials, "credentials-secret is set, but not its cloud").WithFix("juju config %s provider=NAME", application)
	}
	fields, err := hook.UserSecret(ctx, id)
	if err != nil {
		return c, err
	}
	if fields == nil {
		return c, reason.Blocked(CodeNoCredentials, "cannot read credentials-secret").
			WithFix("juju grant-secret %s %s", strings.TrimPrefix(string(id), "secret:"), application)
	}
	c.Fields = map[string]string{}
	for name, value := range fields {
		// A value that was read from a file ends in a line break.
		c.Fields[name] = strings.TrimRight(options.Text([]byte(value)), "\n")
	}
	if certificate := c.Fields["ca-cert"]; certificate != "" {
		c.CACertificates = []string{certificate}
	}
	return c, nil
}

func (c Credentials) fromTrust(ctx context.Context, hook *juju.Hook) (Credentials, error) {
	application := hook.Unit.Application()
	needSecret := reason.Blocked(CodeNoCredentials, "Juju holds no credentials for %s", c.Kind).WithFix("set option credentials-secret")
	if c.Kind == OpenNebula {
		return c, needSecret
	}
	model, trusted, err := hook.Cloud(ctx)
	if err != nil {
		return c, err
	}
	if !trusted {
		return c, reason.Blocked(CodeNoCredentials, "no cloud credentials").WithFix("juju trust %s", application)
	}
	kind, known := parseKind(model.Type)
	switch {
	case c.Kind != "" && c.Kind != kind:
		return c, needSecret
	case !known:
		return c, reason.Blocked(CodeUnsupported, "nothing to integrate on a %s cloud", model.Type).
			WithFix("set options provider and credentials-secret, or remove this application")
	case len(model.Credential.Attributes) == 0 || model.Credential.Type == "instance-role" || model.Credential.Type == "service-account":
		return c, reason.Blocked(CodeNoCredentials, "the model's credential (%s) holds no key", model.Credential.Type).
			WithFix("set options provider and credentials-secret")
	}
	c.Kind, c.Fields, c.CACertificates, c.SkipVerify = kind, model.Credential.Attributes, model.CACertificates, model.SkipTLSVerify
	c.Endpoint, c.Region = cmp.Or(c.Endpoint, model.Endpoint), cmp.Or(c.Region, model.Region)
	return c, nil
}

// checkEndpoint never quotes the text, which may hold a password.
func checkEndpoint(text string) error {
	endpoint, err := url.Parse(text)
	switch {
	case text == "":
		return nil
	case err != nil || endpoint.Host == "" || endpoint.Scheme != "http" && endpoint.Scheme != "https":
		return errors.New("it is no URL of the form https://HOST/PATH")
	case endpoint.User != nil:
		return errors.New("a user and password belong in credentials-secret")
	}
	return nil
}

// Require returns a reason that names the first of some fields which is empty.
func (c Credentials) Require(names ...string) error {
	for _, name := range names {
		if c.Fields[name] == "" {
			return c.Invalid(name + " is missing")
		}
	}
	return nil
}

// Invalid returns the reason for credentials with a flaw, which must quote no value.
func (c Credentials) Invalid(flaw string) error {
	fix := "juju update-credential"
	if c.Secret {
		fix = "juju update-secret"
	}
	return reason.Blocked(CodeBadCredentials, "%s credentials: %s", c.Kind, flaw).WithFix("%s", fix)
}

// Needs returns the reason for an option without which this cloud cannot be called.
func (c Credentials) Needs(option string) error {
	return options.Invalid(option, fmt.Errorf("%s needs one", c.Kind))
}
