//go:build scenario

package scenarios

import (
	"context"
	"crypto"
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha256"
	"crypto/tls"
	"encoding/base64"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"leadline/lib/base/pki"
	"leadline/tests/lab"
)

// serveIssuer stands in for an OpenID provider, on the switch. It returns its URL, its CA and a token of its own for some claims.
func (c *cluster) serveIssuer(claims string) (url string, ca pki.PEM, token string) {
	authority, err := pki.NewAuthority("issuer", time.Now())
	c.must(err)
	cert, certKey, err := authority.Issue(pki.Identity{Name: "issuer", Hosts: []string{lab.SwitchAddress}}, time.Now())
	c.must(err)
	pair, err := tls.X509KeyPair([]byte(cert), []byte(certKey))
	c.must(err)
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	c.must(err)
	listener, err := c.lab.Listen(c.t.Context(), 0)
	c.must(err)
	url, encode := "https://"+listener.Addr().String(), base64.RawURLEncoding.EncodeToString
	pages := map[string]string{
		"/.well-known/openid-configuration": fmt.Sprintf(`{"issuer": %q, "jwks_uri": "%[1]s/keys", "id_token_signing_alg_values_supported": ["RS256"]}`, url),
		"/keys":                             fmt.Sprintf(`{"keys": [{"kty": "RSA", "alg": "RS256", "use": "sig", "e": "AQAB", "n": %q}]}`, encode(key.N.Bytes())),
	}
	server := &http.Server{
		ReadHeaderTimeout: time.Second, TLSConfig: &tls.Config{Certificates: []tls.Certificate{pair}, MinVersion: tls.VersionTLS12},
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, pages[r.URL.Path]) }),
	}
	go func() { _ = server.ServeTLS(listener, "", "") }() // It ends with Close.
	c.cleanup(func(context.Context) error { return server.Close() })

	signed := encode([]byte(`{"alg": "RS256"}`)) + "." + encode(fmt.Appendf(nil, `{"iss": %q, "exp": %d, %s}`, url, time.Now().Add(time.Hour).Unix(), claims))
	sum := sha256.Sum256([]byte(signed))
	signature, err := rsa.SignPKCS1v15(rand.Reader, key, crypto.SHA256, sum[:])
	c.must(err)
	return url, authority.Cert, signed + "." + encode(signature)
}

// TestLongDoorTakesTheManualsOIDC uses the manual's own example, with the issuer and its CA filled in.
func TestLongDoorTakesTheManualsOIDC(t *testing.T) {
	c := door(t)
	page, err := os.ReadFile(filepath.Join(suite.checkout, "docs", "users.md"))
	c.must(err)
	example := regexp.MustCompile("(?s)```yaml\n(# oidc.yaml.*?)```").FindStringSubmatch(string(page))
	binding := regexp.MustCompile(`(?m)^kubectl (create clusterrolebinding (\S+) .*)`).FindStringSubmatch(string(page))
	if example == nil || binding == nil {
		t.Fatal("the manual has no example")
	}
	url, ca, token := c.serveIssuer(`"aud": "kubernetes", "sub": "1", "email": "eve@example.com", "email_verified": true, "groups": ["platform"]`)
	config := strings.Replace(example[1], "https://login.example.com", url, 1)
	config = regexp.MustCompile(`# (certificateAuthority:).*`).ReplaceAllLiteralString(config, fmt.Sprintf("certificateAuthority: %q", ca))
	c.configure("kubernetes-master", "authentication-config=@"+c.tempFile("oidc.yaml", config))

	asEve := []string{"--kubeconfig=/dev/null", "--server=https://" + c.address(0) + ":6443", "--certificate-authority=" + c.tempFile("ca.crt", string(c.restConfig().CAData)), "--token=" + token}
	c.eventually("the provider's user", unhurried, func() error {
		who, err := c.tryKubectl(append(asEve, "auth", "whoami")...)
		return contains(who, err, "oidc:eve@example.com", "oidc:platform")
	})
	_, err = c.tryKubectl(append(asEve, "get", "pods")...)
	c.wantIn(fmt.Sprint(err), "Forbidden")
	c.kubectl(strings.Fields(binding[1])...)
	c.eventually("the group's rights", unhurried, func() error { _, err := c.tryKubectl(append(asEve, "get", "pods")...); return err })
	c.kubectl("delete", "clusterrolebinding", binding[2])
}
