//go:build scenario

package scenarios

import (
	"context"
	"fmt"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"
)

func TestCoreTeams(t *testing.T) {
	c := core(t)
	c.run(master, "namespace-create", "name=crew")
	c.cleanup(func(context.Context) error {
		_, err := c.tryRun(master, "namespace-delete", "name=crew")
		return err
	})
	asUser := func(file string, args ...string) (said string) {
		c.eventually(fmt.Sprint(args), unhurried, func() (err error) {
			said, err = c.tryKubectl(append([]string{"--kubeconfig", file}, args...)...)
			return err
		})
		return said
	}
	row := func(name string) string {
		line := regexp.MustCompile(`(?m)^` + regexp.QuoteMeta(name) + ` .*`).FindString(c.run(master, "user-list")["table"])
		return strings.Join(strings.Fields(line), " ")
	}
	ends := func(days int) []string {
		// The test may run through midnight.
		return []string{time.Now().UTC().AddDate(0, 0, days).Format(time.DateOnly), time.Now().UTC().Add(-time.Hour).AddDate(0, 0, days).Format(time.DateOnly)}
	}
	wantRow := func(name, rights string, days int) {
		if got, dates := row(name), ends(days); got != name+" "+rights+" "+dates[0] && got != name+" "+rights+" "+dates[1] {
			t.Errorf("user-list shows %q, want %s until %s", got, rights, dates[0])
		}
	}

	first, subject := c.fetchKubeconfig("--user=di@example.com", "--role=edit", "--namespace=crew", "--days=2")
	asUser(first, "get", "pods")
	wantRow("di@example.com", "edit crew", 2)

	renewed, same := c.fetchKubeconfig("--user=di@example.com", "--renew", "--days=30")
	asUser(renewed, "get", "pods")
	asUser(first, "get", "pods")
	wantRow("di@example.com", "edit crew", 30)
	secret := c.run(master, "user-renew", "name=di@example.com", "days=31")["secret"]
	again := c.run(master, "user-renew", "name=di@example.com", "days=32")
	asUser(c.tempFile("kubeconfig", again["kubeconfig"]), "get", "pods")
	if same != subject || filepath.Base(again["secret"]) != filepath.Base(secret) {
		t.Errorf("renewals made %s of %s, and secret %s of %s", same, subject, again["secret"], secret)
	}

	// A binding outlasts its user, and must not pass to one with a name that is much the same.
	c.kubectl("--namespace=crew", "create", "rolebinding", "more", "--clusterrole=admin", "--user="+subject)
	c.run(master, "user-delete", "name=di@example.com")
	if left, err := c.tryExec("", "juju", "show-secret", secret); err == nil {
		t.Errorf("Juju still has the renewed token: %s", left)
	}
	other, otherSubject := c.fetchKubeconfig("--user=di-example.com")
	c.wantIn(asUser(other, "auth", "whoami"), otherSubject)
	wantRow("di-example.com", "none -", 365)
	if _, back := c.fetchKubeconfig("--user=di@example.com"); back != subject || otherSubject == subject {
		t.Errorf("%s came back as %s, and the other user is %s", subject, back, otherSubject)
	}
	wantRow("di@example.com", "admin crew", 365)
	c.run(master, "user-delete", "name=di@example.com")
	c.run(master, "user-delete", "name=di-example.com")
}
