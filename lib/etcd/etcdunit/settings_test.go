package etcdunit

import (
	"strings"
	"testing"
	"time"
)

func defaults() Options {
	return Options{
		Port: 2379, ManagementPort: 2380, HeartbeatInterval: 100, ElectionTimeout: 1000, SnapshotCount: 10000,
		Quota: "4GiB", SnapshotInterval: "6h", SnapshotRetention: 8,
	}
}

func TestValuesAsPeopleTypeThem(t *testing.T) {
	for text, want := range map[string]uint64{"8GiB": 8 << 30, " 8 gi\r\n": 8 << 30, `"2G"`: 2e9, "1.5GiB": 3 << 29, "8,589,934,592": 8 << 30} {
		if got, err := parseQuota(text); err != nil || got != want {
			t.Errorf("quota %q: got %d, %v", text, got, err)
		}
	}
	for text, want := range map[string]time.Duration{"6H\r\n": 6 * time.Hour, "1h 30m": 90 * time.Minute, "1.5d": 36 * time.Hour, "OFF": 0, "": 0, "0s": 0} {
		if got, err := parseInterval(text); err != nil || got != want {
			t.Errorf("interval %q: got %s, %v", text, got, err)
		}
	}
}

func TestBadOptionsAreNamed(t *testing.T) {
	for want, spoil := range map[string]func(*Options){
		"option port: 70000 is not from 1 to 65535":       func(o *Options) { o.Port = 70000 },
		"option management_port: it must differ":          func(o *Options) { o.ManagementPort = o.Port },
		"option election_timeout: 1000 is not from 1500":  func(o *Options) { o.HeartbeatInterval = 300 },
		`option quota: "lots" is not a size`:              func(o *Options) { o.Quota = "lots" },
		"option quota: 8 B is not from":                   func(o *Options) { o.Quota = "8" },
		`option snapshot-interval: "1s" is not from`:      func(o *Options) { o.SnapshotInterval = "1s" },
		`option snapshot-interval: "12h1d" is not a time`: func(o *Options) { o.SnapshotInterval = "12h1d" },
		"option snapshot-retention: 0":                    func(o *Options) { o.SnapshotRetention = 0 },
		"option etcd-extra-args: --force-new-cluster":     func(o *Options) { o.ExtraArgs = "--force-new-cluster" },
		"option etcd-extra-args: --peer-cert-allowed-cn ": func(o *Options) { o.ExtraArgs = "peer_cert_allowed_cn=x" },
		"option s3-url:": func(o *Options) { o.S3URL = "https://store" },
	} {
		options := defaults()
		spoil(&options)
		if _, err := options.Parse(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func FuzzQuotaAndInterval(f *testing.F) {
	for _, seed := range []string{"4GiB", "1e30", "366d", "-1h", "2562047d"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if size, err := parseQuota(text); err == nil && (size < 1<<20 || size > 100<<30) {
			t.Errorf("%q is a quota of %d", text, size)
		}
		if interval, err := parseInterval(text); err == nil && interval != 0 && (interval < 10*time.Second || interval > 366*24*time.Hour) {
			t.Errorf("%q is an interval of %s", text, interval)
		}
	})
}
