package controlplane

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"testing"
	"time"

	"filippo.io/age"

	"leadline/lib/base/pki"
	"leadline/lib/base/stored"
	"leadline/lib/base/stored/storedtest"
)

const passphrase = "correct horse battery"

func founded(t *testing.T) Plane {
	p := plane(t, func(o *Options) { o.ClusterName, o.ExtraSANs = "prod", "api.example.org" })
	p.Keys = must(NewKeys(p.Settings.Identity, time.Now()))
	return p
}

func TestNewKeysFitASecretAndABootstrapToken(t *testing.T) {
	keys := founded(t).Keys
	if size := len(must(stored.Encode(keys))); keys.Validate() != nil || size > 8<<10 {
		t.Errorf("%d bytes: %v", size, keys.Validate())
	}
	if !regexp.MustCompile(`^[a-z0-9]{6}\.[a-z0-9]{16}$`).MatchString(keys.Credentials.Token) {
		t.Errorf("the API server takes no token like %s", keys.Credentials.Token)
	}
}

func TestIssueRenewsAllCertificatesAndNoKey(t *testing.T) {
	p, now := founded(t), time.Now()
	issue := func() map[string]pki.PEM {
		if err := p.Issue(p.Hosts(), now); err != nil {
			t.Fatal(err)
		}
		files := map[string]pki.PEM{}
		for _, path := range must(filepath.Glob(p.Unit.Paths.Config("pki", "*"))) {
			files[filepath.Base(path)] = must(pki.Read(path))
			if mode := must(os.Stat(path)).Mode(); strings.HasSuffix(path, ".key") && mode != 0o600 {
				t.Errorf("%s has mode %s", path, mode)
			}
		}
		return files
	}
	last := issue()
	for _, step := range []struct {
		name    string
		change  func()
		renewed int
	}{
		{"a repeat", func() {}, 0},
		{"a new address", func() { p.Addr = p.Addr.Next() }, 1},
		{"a rotation", func() { p.Shared.Epoch++ }, 6},
		{"years off", func() { now = now.Add(3 * pki.Life) }, 6},
	} {
		step.change()
		files, renewed := issue(), 0
		for name, content := range files {
			if content == last[name] {
				continue
			}
			if renewed++; pki.CheckExpiry(name, content, now) != nil || strings.HasSuffix(name, "ca.crt") {
				t.Errorf("%s: %s changed, and is no current certificate", step.name, name)
			}
		}
		if last = files; renewed != step.renewed {
			t.Errorf("%s renews %d certificates, want %d", step.name, renewed, step.renewed)
		}
	}
	for _, host := range []string{"10.77.0.12", "10.96.0.1", "127.0.0.1", "kubernetes.default.svc.cluster.local", "api.example.org"} {
		if err := must(last[APIServer+".crt"].Certificate()).VerifyHostname(host); err != nil {
			t.Error(err)
		}
	}
}

func TestExportComesBackThroughAMailClient(t *testing.T) {
	keys := founded(t).Keys
	if _, err := keys.Export("too short"); err == nil {
		t.Error("a short passphrase is taken")
	}
	exported := must(keys.Export(passphrase))
	if bytes.Contains(must(base64.StdEncoding.DecodeString(exported)), []byte("PRIVATE KEY")) {
		t.Error("the keys are in clear")
	}
	if got, err := Import(" "+exported[:76]+"\r\n"+exported[76:]+"\n", passphrase); err != nil || !reflect.DeepEqual(got, keys) {
		t.Errorf("other keys came back: %v", err)
	}
}

func TestExportOfFormat1StillOpens(t *testing.T) {
	keys, err := Import(string(must(os.ReadFile("testdata/format1.export"))), passphrase)
	if err != nil || !reflect.DeepEqual(keys, must(stored.Decode[Keys]("golden", storedtest.Samples(t, "cluster-keys")[0]))) {
		t.Errorf("other keys came back: %v", err)
	}
}

// seal is Export with a cheap work factor, for any content.
func seal(content []byte) string {
	recipient := must(age.NewScryptRecipient(passphrase))
	recipient.SetWorkFactor(1)
	var sealed bytes.Buffer
	writer := must(age.Encrypt(&sealed, recipient))
	must(writer.Write(content))
	must(0, writer.Close())
	return base64.StdEncoding.EncodeToString(sealed.Bytes())
}

func TestImportSaysWhatIsWrong(t *testing.T) {
	good := seal(must(stored.Encode(founded(t).Keys)))
	for _, c := range []struct{ exported, passphrase, want string }{
		{good, "another passphrase", "the passphrase is wrong"},
		{good, "", "passphrase"},
		{good[:len(good)-400], passphrase, "cut short"},
		{"", passphrase, "cut short"},
		{"keys: " + good, passphrase, "not what export-keys returns"},
		{seal([]byte(`{"format":2,"data":{}}`)), passphrase, "has format 2"},
		{seal([]byte(`{"format":1,"data":{}}`)), passphrase, "malformed"},
	} {
		if got, err := Import(c.exported, c.passphrase); !reflect.DeepEqual(got, Keys{}) || !strings.Contains(fmt.Sprint(err), c.want) {
			t.Errorf("got %v, want %q", err, c.want)
		}
	}
}

func FuzzImport(f *testing.F) {
	f.Add([]byte(`{"format":1,"data":{"encryption":"a","ca":{"cert":"-----BEGIN"}}}`))
	f.Fuzz(func(t *testing.T, content []byte) {
		for _, exported := range []string{string(content), seal(content)} {
			if keys, err := Import(exported, passphrase); err == nil && keys.Validate() != nil {
				t.Errorf("it takes keys that cannot serve: %q", content)
			}
		}
	})
}
