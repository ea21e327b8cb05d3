package display

import (
	"crypto/ed25519"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"strconv"
	"strings"
	"testing"
)

func TestLabelledValues(t *testing.T) {
	for text, want := range map[string]string{
		"--oidc-client-secret=hunter2 two\n--v=2":            "--oidc-client-secret=[redacted]\n--v=2",
		"users:\n  password: hunter2 two\r\n  name: ops":     "users:\n  password: [redacted]\n  name: ops",
		"password: |\n  hunter2\n  two\nname: ops":           "password: [redacted]\nname: ops",
		"started with TOKEN=hunter2 and v=2":                 "started with TOKEN=[redacted] and v=2",
		`FLAG: --db-password="hunter2 \" two" next`:          `FLAG: --db-password=[redacted] next`,
		`got {"secretKey":"hunter2","region":"eu"}`:          `got {"secretKey":[redacted],"region":"eu"}`,
		`msg="got {\"probe-key\":\"hunter2 two\",\"a\":1}"`:  `msg="got {\"probe-key\":[redacted],\"a\":1}"`,
		"set aws_access_key_id = 'hunter2 two' there":        "set aws_access_key_id = [redacted] there",
		"curl -H 'X: Bearer hunter2hunter2' there":           "curl -H 'X: Bearer [redacted]' there",
		"proxy http://ops:hunter2@x@proxy.example:3128/ ran": "proxy http://[redacted]@proxy.example:3128/ ran",
		"saw eyJhbGciOiJub25lIn0.eyJhIjoxfQ.c2ln-_x here":    "saw [redacted] here",
		"joined with abcdef.0123456789abcdef today":          "joined with [redacted] today",
		"identity AGE-SECRET-KEY-1QQQQ here":                 "identity [redacted] here",
		"id AKIA" + strings.Repeat("Q", 16) + " is refused":  "id [redacted] is refused",
	} {
		if got := Redact(text); got != want {
			t.Errorf("%q became\n%q, want\n%q", text, got, want)
		}
	}
}

func TestPrivateKeyInEveryWrapping(t *testing.T) {
	der, err := x509.MarshalPKCS8PrivateKey(ed25519.NewKeyFromSeed([]byte("not a secret: only a test's seed")))
	if err != nil {
		t.Fatal(err)
	}
	key := string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der}))
	lines, encoded := strings.Split(key, "\n"), base64.StdEncoding.EncodeToString([]byte(key))
	for name, text := range map[string]string{
		"plain":        key,
		"quoted":       strconv.Quote(key),
		"in a journal": strings.ReplaceAll(key, "\n", "\nleadline[7]: "),
		"with no end":  lines[0] + "\n" + lines[1],
		"with no head": lines[1] + "\n" + lines[2],
		"in base64":    encoded,
	} {
		got := Redact("before\n" + text + "\nafter")
		if strings.Contains(got, lines[1][30:50]) || strings.Contains(got, encoded[60:80]) || !strings.HasPrefix(got, "before\n") || !strings.HasSuffix(got, "\nafter") {
			t.Errorf("%s: got %q", name, got)
		}
	}
}

func TestEvidenceStays(t *testing.T) {
	for _, text := range []string{
		"--token-auth-file=/etc/leadline/master/tokens.csv",
		"--tls-private-key-file=/etc/leadline/master/pki/api.key",
		"--authorization-mode=Node,RBAC",
		"authorization:\n  mode: Webhook",
		"juju grant-secret secret:d0c8k4vmp25c77uv8m0g etcd",
		`"syncing" key="kube-system/coredns"`,
		"image sha256:" + strings.Repeat("0123456789abcdef", 4),
		"/var/lib/kubelet/pods/volumes/kubernetes/projected/ConfigMap/x1",
		"no traffic to kubernetes-master/0 10.77.0.11 (6443/tcp, all ports): allow internal traffic",
		`Get "https://127.0.0.1:6443/apis/x?user=ops@example.com": refused`,
	} {
		if got := Redact(text); got != text {
			t.Errorf("%q became %q", text, got)
		}
	}
}

func FuzzJSONStaysValid(f *testing.F) {
	f.Add("with password=\"hunter2\" \\ and\ntoken: hunter2")
	f.Add("-----BEGIN EC PRIVATE KEY-----\"")
	f.Fuzz(func(t *testing.T, text string) {
		text = strings.ToValidUTF8(text, "")
		document, err := json.Marshal([]string{text, "next"})
		if err != nil {
			t.Fatal(err)
		}
		var got []string
		if err := json.Unmarshal(RedactJSON(document), &got); err != nil || len(got) != 2 || got[0] != Redact(text) || got[1] != "next" {
			t.Errorf("%s became %q, error %v", document, got, err)
		}
	})
}

func BenchmarkText(b *testing.B) {
	const line = `2026-01-01T00:00:00+0000 machine-1 leadline[412]: [kubelet] I0101 00:00:00.000000 530 reconciler_common.go:251] "Volume started" pod="kube-system/coredns-5d78c9869d-x2v7q"` + "\n"
	journal := strings.Repeat(line, 5000)
	b.SetBytes(int64(len(journal)))
	for b.Loop() {
		Redact(journal)
	}
}
