package main

import (
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"leadline/lib/agent/fetch/fetchtest"
	"leadline/lib/base/disk"
	"leadline/lib/base/layout"
	"leadline/lib/charm/unit/unittest"
)

func TestPublishPatchAndWithdraw(t *testing.T) {
	server := fetchtest.Registry(t)
	ca, cut := filepath.Join(t.TempDir(), "ca.crt"), filepath.Join(t.TempDir(), "cut.tar.zst")
	master, worker, etcd := unittest.Payload(t, layout.Master, nil), unittest.Payload(t, layout.Worker, nil), unittest.Payload(t, layout.Etcd, nil)
	patched := unittest.Payload(t, layout.Worker, map[string]string{"runc": "1.5.4"})
	whole, err := os.ReadFile(worker)
	if err != nil || disk.Write(ca, []byte(server.Login.CA), disk.Public) != nil || disk.Write(cut, whole[:len(whole)-9], disk.Public) != nil {
		t.Fatal("cannot write the test's files", err)
	}
	env := map[string]string{"LEADLINE_USERNAME": server.Login.Username, "LEADLINE_PASSWORD": server.Login.Password}

	for _, place := range []string{string(server.Source), filepath.Join(t.TempDir(), "new")} {
		for _, step := range []struct {
			command string
			args    []string
			want    string
		}{
			{"list", nil, "no catalog has been published"},
			{"publish", []string{master, cut}, "cut.tar.zst: payload is cut short"},
			{"publish", []string{worker, patched}, "two payloads for leadline-worker"},
			{"publish", []string{master, worker, worker, etcd}, "catalog v1 COMPONENT RELEASE CHARMS PAYLOADS WITHDRAWN kubernetes 1.34.3 any master-ARCH worker-ARCH etcd 3.6.17"},
			{"publish", []string{master}, "nothing has changed catalog v1"},
			{"publish", []string{patched}, "kubernetes 1.34.3+2 any master-ARCH worker-ARCH"},
			{"withdraw", []string{"1.34.9", "why"}, `no release "1.34.9"`},
			{"withdraw", []string{"1.34.3+2", "runc", "hangs"}, "catalog v3"},
			{"list", nil, "1.34.3+2 any master-ARCH worker-ARCH runc hangs"},
		} {
			var out strings.Builder
			if err := run(t.Context(), append([]string{step.command, "-ca-cert", ca, place}, step.args...), func(key string) string { return env[key] }, &out); err != nil {
				out.WriteString(err.Error())
			}
			if got := strings.Join(strings.Fields(out.String()), " "); !strings.Contains(got, strings.ReplaceAll(step.want, "ARCH", runtime.GOARCH)) {
				t.Fatalf("%s %s %v gives %q, want %q", step.command, place, step.args, got, step.want)
			}
		}
	}

	err = run(t.Context(), []string{"list", "-ca-cert", ca, string(server.Source)}, func(string) string { return "" }, os.Stdout)
	if err == nil || !strings.Contains(inOwnTerms(err).Error(), "set LEADLINE_USERNAME") {
		t.Errorf("with no login: %v", err)
	}
}
