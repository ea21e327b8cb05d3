package etcdunit

import (
	"errors"
	"fmt"
	"math"
	"strings"
	"time"
	"unicode"

	"github.com/dustin/go-humanize"

	"leadline/lib/base/options"
	"leadline/lib/charm/unit"
	"leadline/lib/etcd/etcdbackup"
	"leadline/lib/juju"
)

// Options are the charm's options as Juju gives them.
type Options struct {
	unit.CommonOptions
	Port              int           `json:"port"`
	ManagementPort    int           `json:"management_port"`
	HeartbeatInterval int           `json:"heartbeat_interval"`
	ElectionTimeout   int           `json:"election_timeout"`
	SnapshotCount     int           `json:"snapshot_count"`
	Quota             string        `json:"quota"`
	ExtraArgs         string        `json:"etcd-extra-args"`
	SnapshotInterval  string        `json:"snapshot-interval"`
	SnapshotRetention int           `json:"snapshot-retention"`
	SnapshotDays      int           `json:"snapshot-days"`
	S3URL             string        `json:"s3-url"`
	S3Region          string        `json:"s3-region"`
	S3Credentials     juju.SecretID `json:"s3-credentials"`
}

// Settings are the parsed Options.
type Settings struct {
	Port, PeerPort uint16
	// Heartbeat and Election are in milliseconds.
	Heartbeat, Election int
	SnapshotCount       int
	Quota               uint64
	ExtraArgs           options.Args

	// SnapshotInterval is 0 when no snapshots are scheduled.
	SnapshotInterval time.Duration
	Retention        etcdbackup.Retention
	// S3 is the zero value when snapshots are not copied.
	S3            etcdbackup.Location
	S3Credentials juju.SecretID
}

// Parse implements unit.Options.
func (o Options) Parse() (Settings, error) {
	const longestElection = 50000 // etcd's own limits, as is the factor of 5.
	var p unit.Parser
	s := Settings{
		Port:          uint16(p.Between("port", o.Port, 1, math.MaxUint16)),
		PeerPort:      uint16(p.Between("management_port", o.ManagementPort, 1, math.MaxUint16)),
		Heartbeat:     p.Between("heartbeat_interval", o.HeartbeatInterval, 10, longestElection/5),
		Election:      p.Between("election_timeout", o.ElectionTimeout, 5*o.HeartbeatInterval, longestElection),
		SnapshotCount: p.Between("snapshot_count", o.SnapshotCount, 1, math.MaxInt32),
		Quota:         unit.Option(&p, "quota", o.Quota, parseQuota),
		ExtraArgs: p.Args("etcd-extra-args", o.ExtraArgs,
			"name", "data-dir", "wal-dir", "config-file", "force-new-cluster", "initial-cluster*", "initial-advertise-peer-urls", "discovery*",
			"listen-client-urls", "listen-client-http-urls", "listen-peer-urls", "advertise-client-urls", "max-learners", "strict-reconfig-check",
			"cert-file", "key-file", "trusted-ca-file", "client-cert-*", "client-key-file", "auto-tls", "peer-cert-*", "peer-key-file",
			"peer-trusted-ca-file", "peer-client-*", "peer-auto-tls",
			"heartbeat-interval", "election-timeout", "snapshot-count", "quota-backend-bytes"),

		SnapshotInterval: unit.Option(&p, "snapshot-interval", o.SnapshotInterval, parseInterval),
		Retention: etcdbackup.Retention{
			Newest: p.Between("snapshot-retention", o.SnapshotRetention, 1, 1000), Days: p.Between("snapshot-days", o.SnapshotDays, 0, 1000),
		},
		S3:            unit.Option(&p, "s3-url", o.S3URL, etcdbackup.ParseLocation),
		S3Credentials: o.S3Credentials,
	}
	s.S3.Region = strings.ToLower(options.Trim(o.S3Region))
	if o.Port == o.ManagementPort {
		p.Check("management_port", errors.New("it must differ from port"))
	}
	return s, p.Err()
}

func parseQuota(text string) (uint64, error) {
	const least, most = 1 << 20, 100 << 30
	size, err := humanize.ParseBytes(options.Trim(text))
	if err != nil {
		return 0, fmt.Errorf("%.40q is not a size such as 4GiB", text)
	}
	if size < least || size > most {
		return 0, fmt.Errorf("%s is not from %s to %s", humanize.IBytes(size), humanize.IBytes(least), humanize.IBytes(most))
	}
	return size, nil
}

func parseInterval(text string) (time.Duration, error) {
	const least, most, day = 10 * time.Second, 366 * 24 * time.Hour, 24
	word := strings.ToLower(strings.ReplaceAll(options.Trim(text), " ", ""))
	switch word {
	case "", "0", "off", "never", "none", "false":
		return 0, nil
	}
	scale := time.Duration(1)
	if days, ok := strings.CutSuffix(word, "d"); ok && !strings.ContainsFunc(days, unicode.IsLetter) {
		word, scale = days+"h", day
	}
	interval, err := time.ParseDuration(word)
	switch {
	case err != nil:
		return 0, fmt.Errorf("%.40q is not a time such as 30m, 6h or 1d, nor off", text)
	case interval < 0 || interval > most/scale || interval != 0 && interval*scale < least:
		return 0, fmt.Errorf("%.40q is not from 10s to 366d", text)
	}
	return interval * scale, nil
}
