package etcdrel

import (
	"context"
	"fmt"
	"maps"
	"strings"
	"testing"
	"time"

	"leadline/lib/base/pki"
	"leadline/lib/juju"
	"leadline/lib/juju/jujutest"
)

func TestReadTakesAForeignCharmsReply(t *testing.T) {
	ca, err := pki.NewAuthority("theirs", time.Now())
	if err != nil {
		t.Fatal(err)
	}
	const both = "[etcd/0 https://10.0.0.1:2379 etcd/1 https://10.0.0.2:2379]"
	for _, c := range []struct{ key, value, want string }{
		{"version", "3.4.22", both},
		{"connection_string", " https://10.0.0.2:2379/ ,\r\nhttps://10.0.0.1:2379\n", both},
		{"client_key", "", "[]"},
		{"connection_string", "http://10.0.0.1:2379", `relation data of etcd/0 is malformed ("http://10.0.0.1:2379" is not https://IPV4:PORT)`},
		{"connection_string", "https://etcd.example:2379", "is not https://IPV4:PORT"},
		{"client_key", "rubbish", "client_cert and client_key are no pair"},
		{"client_ca", "rubbish", "client_ca: not a PEM"},
	} {
		m := jujutest.NewModel(t)
		etcd := m.Deploy("etcd", jujutest.ParseCharm(t, "name: etcd\nprovides: {db: {interface: etcd}}", "", ""), nil)
		clients := m.Deploy("client", jujutest.ParseCharm(t, "name: client\nrequires: {etcd: {interface: etcd}}", "", ""), nil)
		units, client, relation := []*jujutest.Unit{etcd.AddUnit(), etcd.AddUnit()}, clients.AddUnit(), m.Integrate(etcd, clients)
		m.Skip()
		for i, u := range units {
			reply := map[string]string{
				"ingress-address": fmt.Sprint("10.0.0.", i+1), "connection_string": "https://10.0.0.1:2379,https://10.0.0.2:2379",
				"client_ca": string(ca.Cert), "client_cert": string(ca.Cert), "client_key": string(ca.Key),
			}
			maps.Copy(reply, map[string]string{c.key: c.value})
			relation.Set(string(u.Name), reply)
		}

		var members []string
		run := client.Exec(func(ctx context.Context, h *juju.Hook) error {
			relations, _ := h.Relations(ctx, "etcd")
			access, err := Read(ctx, h, relations[0], "")
			for _, member := range access.Members {
				members = append(members, string(member.Unit), member.URL())
			}
			if access.Foreign() != (len(members) > 0) {
				t.Errorf("%s=%q: members %v, and Foreign is %t", c.key, c.value, members, access.Foreign())
			}
			return err
		})
		if got := fmt.Sprint(members, run.Err); !strings.Contains(got, c.want) || run.Err != nil && c.want[0] == '[' {
			t.Errorf("%s=%q: got %s, want %s", c.key, c.value, got, c.want)
		}
	}
}
