package juju

import (
	"slices"
	"strings"
)

// Proxy is the model's juju-http-proxy, juju-https-proxy and juju-no-proxy, or the older keys without "juju-".
type Proxy struct {
	HTTP, HTTPS, Exceptions string
}

func (p Proxy) isSet() bool { return p.HTTP != "" || p.HTTPS != "" }

// readProxy takes one family of keys whole. Juju refuses a model with a proxy in both, but
// always sets JUJU_CHARM_NO_PROXY, if only to its default. The older keys come under the usual names.
func readProxy(getenv func(string) string) Proxy {
	family := func(prefix string) Proxy {
		return Proxy{HTTP: getenv(prefix + "HTTP_PROXY"), HTTPS: getenv(prefix + "HTTPS_PROXY"), Exceptions: getenv(prefix + "NO_PROXY")}
	}
	proxy, older := family("JUJU_CHARM_"), family("")
	if !proxy.isSet() && older.isSet() {
		return older
	}
	return proxy
}

// Environment returns the variables that send a program's requests through the proxy, but for those to the
// model's exceptions and to the direct hosts, domains and ranges. It is nil if the model has no proxy.
func (p Proxy) Environment(direct ...string) map[string]string {
	if !p.isSet() {
		return nil
	}
	return map[string]string{
		"HTTP_PROXY": p.HTTP, "HTTPS_PROXY": p.HTTPS,
		"NO_PROXY": strings.Join(slices.Concat(direct, []string{p.Exceptions}), ","),
	}
}
