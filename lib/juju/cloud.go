package juju

import "context"

// Cloud is the model's cloud with its credential.
type Cloud struct {
	Type           string   `json:"type"`
	Region         string   `json:"region"`
	Endpoint       string   `json:"endpoint"`
	CACertificates []string `json:"cacertificates"`
	SkipTLSVerify  bool     `json:"skip-tls-verify"`
	Credential     struct {
		Type       string            `json:"auth-type"`
		Attributes map[string]string `json:"attrs"`
	} `json:"credential"`
}

// Cloud returns the model's cloud, if the application is trusted with it.
func (h *Hook) Cloud(ctx context.Context) (cloud Cloud, trusted bool, err error) {
	cloud, err = query[Cloud](ctx, h, "credential-get")
	if saidAny(err, "permission denied") {
		return cloud, false, nil
	}
	return cloud, err == nil, err
}
