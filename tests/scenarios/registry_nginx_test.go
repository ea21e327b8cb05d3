//go:build scenario

package scenarios

import (
	"crypto/tls"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"time"

	"leadline/tests/lab"
)

// All of these are one nginx. The first two have a docker-registry behind them, on privateRegistry's folder.
const (
	// tokenRegistry takes tokens. It redirects blobs to tokenBlobs, and the repositories under moved/ to strangeTarget.
	tokenRegistry = lab.SwitchAddress + ":5443"
	// basicRegistry takes a password, and redirects blobs to basicBlobs.
	basicRegistry = lab.SwitchAddress + ":5444"

	blobStoreName = "blobs.test"
	tokenBlobs    = lab.SwitchAddress + ":5445"
	basicBlobs    = blobStoreName + ":5446"

	// These have no image. They ask everyone for a login, the mirror for a password and the others for a token.
	strangeMirror = lab.SwitchAddress + ":5447"
	strangeOrigin = lab.SwitchAddress + ":5448"
	strangeTarget = lab.SwitchAddress + ":5449"
)

// The registries behind nginx.
const (
	tokenBackend = lab.SwitchAddress + ":5001"
	basicBackend = lab.SwitchAddress + ":5002"
)

const nginxConfig = `daemon off;
master_process off;
pid pid;
events {}
http {
  client_body_temp_path body; proxy_temp_path proxy; fastcgi_temp_path fastcgi; uwsgi_temp_path uwsgi; scgi_temp_path scgi;
  ssl_certificate {cert}; ssl_certificate_key {key};
  client_max_body_size 0;
  proxy_set_header Host $http_host;
  proxy_set_header X-Forwarded-Proto https;
  log_format logins '$http_host $http_authorization';
  access_log logins.log logins;

  server {
    listen ` + tokenRegistry + ` ssl;
    location /v2/ { proxy_pass http://` + tokenBackend + `; }
    location /v2/moved/ { return 307 https://` + strangeTarget + `$request_uri; }
    location /token { proxy_pass {issuer}; }
  }
  server {
    listen ` + basicRegistry + ` ssl;
    location /v2/ { proxy_pass http://` + basicBackend + `; }
  }
  server {
    listen ` + tokenBlobs + ` ssl;
    listen ` + lab.SwitchAddress + `:5446 ssl;
    root {storage};
  }
  server {
    listen ` + strangeMirror + ` ssl;
    add_header WWW-Authenticate 'Basic realm="stranger"' always;
    return 401;
  }
  server {
    listen ` + strangeOrigin + ` ssl;
    listen ` + strangeTarget + ` ssl;
    add_header WWW-Authenticate 'Bearer realm="https://$http_host/token"' always;
    return 401;
  }
}
`

// nginx is Debian's, on the switch.
type nginx struct {
	c   *cluster
	dir string
}

func (r *privateRegistry) startNginx() nginx {
	c := r.c
	signer, err := tls.LoadX509KeyPair(r.cert, r.key)
	c.must(err)
	issuer := c.serveHTTP(0, &http.Server{ReadHeaderTimeout: time.Minute, Handler: tokenIssuer{signer}})
	c.serveNames(lab.SwitchAddress, blobStoreName)

	const redirect = "middleware: {storage: [{name: redirect, options: {baseurl: 'https://%s'}}]}"
	r.run(tokenBackend, "", fmt.Sprintf(redirect, tokenBlobs),
		fmt.Sprintf("auth: {token: {realm: 'https://%s/token', service: %s, issuer: %[2]s, rootcertbundle: %q}}", tokenRegistry, tokenService, r.caFile))
	r.run(basicBackend, "", fmt.Sprintf(redirect, basicBlobs), r.passwords)

	config := c.tempFile("nginx.conf", strings.NewReplacer("{cert}", r.cert, "{key}", r.key, "{issuer}", issuer, "{storage}", r.storage).Replace(nginxConfig))
	n := nginx{c, filepath.Dir(config)}
	c.serve("nginx", "-e", "error.log", "-p", n.dir, "-c", config)
	c.waitListening(tokenRegistry)
	return n
}

// wantNoLoginAt requires that each of the hosts has been called, and never with a password.
// Where a token service refuses OAuth's form, containerd repeats the login in a header.
func (n nginx) wantNoLoginAt(hosts ...string) {
	n.c.t.Helper()
	log, err := os.ReadFile(filepath.Join(n.dir, "logins.log"))
	n.c.must(err)
	for _, host := range hosts {
		if !strings.Contains(string(log), host+" ") {
			n.c.t.Errorf("%s was never called", host)
		}
		if strings.Contains(string(log), host+" Basic") {
			n.c.t.Errorf("%s was given a login", host)
		}
	}
}
