// Package etcdadmin is the part of etcd's API that a charm needs, with a
// time-out on every call. A Client talks to exactly one member.
package etcdadmin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	"google.golang.org/grpc"

	"leadline/lib/base/pki"
)

const (
	callTimeout = 2 * time.Second
	// bulkTimeout is for the calls that go through the whole database.
	bulkTimeout = 15 * time.Minute
)

// Status is what a member says of itself.
type Status struct {
	ID      ID     `json:"id"`
	Leader  ID     `json:"leader"`
	Learner bool   `json:"learner"`
	Version string `json:"version"`
	// Revision is that of the keys, and Index that of the Raft log.
	Revision int64  `json:"revision"`
	Index    uint64 `json:"index"`
	// Size is the database file's, of which InUse bytes would outlast a defragmentation.
	Size  int64 `json:"size"`
	InUse int64 `json:"in-use"`
	Quota int64 `json:"quota"`
}

// Role returns "leader", "follower" or "learner".
func (s Status) Role() string {
	switch {
	case s.Learner:
		return "learner"
	case s.Leader == s.ID:
		return "leader"
	default:
		return "follower"
	}
}

// HasQuorum reports whether the member votes and knows of a leader, which it soon forgets without quorum.
func (s Status) HasQuorum() bool { return s.Leader != 0 && !s.Learner }

// NoSpace is the alarm of a member that has reached its quota.
const NoSpace = "NOSPACE"

// Alarm is raised by one member and stops the writes of all.
type Alarm struct {
	Member ID     `json:"member"`
	Kind   string `json:"kind"`
}

// Client is a connection to one member. A learner answers only Status.
type Client interface {
	io.Closer
	Status(context.Context) (Status, error)
	// MemberList needs quorum, so it is never stale.
	MemberList(context.Context) (MemberList, error)

	AddLearner(ctx context.Context, peerURL string) error
	Promote(context.Context, ID) error
	// Remove succeeds for a member that is gone already.
	Remove(context.Context, ID) error
	Move(ctx context.Context, id ID, peerURL string) error
	// HandOver makes another member the leader. Only the leader can.
	HandOver(ctx context.Context, to ID) error

	Alarms(context.Context) ([]Alarm, error)
	Disarm(context.Context, Alarm) error
	// Compact drops the history before a revision, unless it is gone already.
	Compact(ctx context.Context, revision int64, physical bool) error
	Defragment(context.Context) error
	Snapshot(context.Context, io.Writer) error

	// Get returns "" for a key that does not exist.
	Get(ctx context.Context, key string) (string, error)
	Put(ctx context.Context, key, value string) error
	// CountKeys returns how many begin with one of the prefixes.
	CountKeys(ctx context.Context, prefixes ...string) (int64, error)

	Auth(context.Context) (Auth, error)
	// AddUser and DeleteUser succeed if it is so already.
	AddUser(ctx context.Context, name string, role Role) error
	DeleteUser(ctx context.Context, name string) error
	EnableAuth(context.Context) error
}

// Dialer returns a Client for the member at a URL.
type Dialer func(url string, files pki.Files) (Client, error)

// Dial is the Dialer outside tests. It connects on first use, never through a proxy.
func Dial(url string, files pki.Files) (Client, error) {
	config, err := files.TLS()
	if err != nil {
		return nil, err
	}
	etcd, err := clientv3.New(clientv3.Config{
		Endpoints: []string{url}, TLS: config, Logger: zap.NewNop(), MaxUnaryRetries: 1,
		DialOptions: []grpc.DialOption{grpc.WithNoProxy()},
	})
	if err != nil {
		return nil, fmt.Errorf("cannot connect to etcd at %s: %w", url, err)
	}
	return client{etcd: etcd, url: url}, nil
}

type client struct {
	etcd *clientv3.Client
	url  string
}

func call[T any](ctx context.Context, timeout time.Duration, what string, do func(context.Context) (T, error)) (T, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	reply, err := do(ctx)
	if errors.Is(err, context.DeadlineExceeded) {
		return reply, fmt.Errorf("cannot %s: no answer from etcd in %s", what, timeout)
	}
	if err != nil {
		return reply, fmt.Errorf("cannot %s: %w", what, err)
	}
	return reply, nil
}

func do[T any](ctx context.Context, what string, f func(context.Context) (T, error)) error {
	_, err := call(ctx, callTimeout, what, f)
	return err
}

func unless(harmless, err error) error {
	if errors.Is(err, harmless) {
		return nil
	}
	return err
}

func (c client) Close() error { return c.etcd.Close() }

func (c client) Status(ctx context.Context) (Status, error) {
	s, err := call(ctx, callTimeout, "read the status", func(ctx context.Context) (*clientv3.StatusResponse, error) {
		return c.etcd.Status(ctx, c.url)
	})
	if err != nil {
		return Status{}, err
	}
	return Status{
		ID: ID(s.Header.MemberId), Leader: ID(s.Leader), Learner: s.IsLearner, Version: s.Version,
		Revision: s.Header.Revision, Index: s.RaftIndex, Size: s.DbSize, InUse: s.DbSizeInUse, Quota: s.DbSizeQuota,
	}, nil
}

// MemberList reads the index between two equal lists, so that it is exactly theirs.
func (c client) MemberList(ctx context.Context) (MemberList, error) {
	before, err := c.members(ctx)
	for err == nil {
		var status Status
		if status, err = c.Status(ctx); err != nil {
			break
		}
		var after []Member
		if after, err = c.members(ctx); err == nil && slices.Equal(before, after) {
			return MemberList{Index: status.Index, Members: after}, nil
		}
		before = after
	}
	return MemberList{}, err
}

func (c client) members(ctx context.Context) ([]Member, error) {
	list, err := call(ctx, callTimeout, "list the members", func(ctx context.Context) (*clientv3.MemberListResponse, error) {
		return c.etcd.MemberList(ctx)
	})
	if err != nil {
		return nil, err
	}
	members := make([]Member, len(list.Members))
	for i, m := range list.Members {
		members[i] = Member{ID: ID(m.ID), Name: m.Name, ClientURL: cmp.Or(m.ClientURLs...), PeerURL: cmp.Or(m.PeerURLs...), Learner: m.IsLearner}
	}
	slices.SortFunc(members, func(a, b Member) int { return cmp.Or(a.Unit().Compare(b.Unit()), cmp.Compare(a.ID, b.ID)) })
	return members, nil
}

func (c client) AddLearner(ctx context.Context, peerURL string) error {
	return do(ctx, "add a learner", func(ctx context.Context) (*clientv3.MemberAddResponse, error) {
		return c.etcd.MemberAddAsLearner(ctx, []string{peerURL})
	})
}

func (c client) Promote(ctx context.Context, id ID) error {
	return unless(rpctypes.ErrMemberNotLearner, do(ctx, "promote a learner", func(ctx context.Context) (*clientv3.MemberPromoteResponse, error) {
		return c.etcd.MemberPromote(ctx, uint64(id))
	}))
}

func (c client) Remove(ctx context.Context, id ID) error {
	return unless(rpctypes.ErrMemberNotFound, do(ctx, "remove a member", func(ctx context.Context) (*clientv3.MemberRemoveResponse, error) {
		return c.etcd.MemberRemove(ctx, uint64(id))
	}))
}

func (c client) Move(ctx context.Context, id ID, peerURL string) error {
	return do(ctx, "change a member's address", func(ctx context.Context) (*clientv3.MemberUpdateResponse, error) {
		return c.etcd.MemberUpdate(ctx, uint64(id), []string{peerURL})
	})
}

func (c client) HandOver(ctx context.Context, to ID) error {
	return do(ctx, "hand over the lead", func(ctx context.Context) (*clientv3.MoveLeaderResponse, error) {
		return c.etcd.MoveLeader(ctx, uint64(to))
	})
}

func (c client) Alarms(ctx context.Context) ([]Alarm, error) {
	list, err := call(ctx, callTimeout, "list the alarms", c.etcd.AlarmList)
	if err != nil {
		return nil, err
	}
	var alarms []Alarm
	for _, alarm := range list.Alarms {
		alarms = append(alarms, Alarm{Member: ID(alarm.MemberID), Kind: alarm.Alarm.String()})
	}
	slices.SortFunc(alarms, func(a, b Alarm) int { return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Member, b.Member)) })
	return alarms, nil
}

func (c client) Disarm(ctx context.Context, alarm Alarm) error {
	kind := etcdserverpb.AlarmType(etcdserverpb.AlarmType_value[alarm.Kind])
	return do(ctx, "disarm an alarm", func(ctx context.Context) (*clientv3.AlarmResponse, error) {
		return c.etcd.AlarmDisarm(ctx, &clientv3.AlarmMember{MemberID: uint64(alarm.Member), Alarm: kind})
	})
}

func (c client) Compact(ctx context.Context, revision int64, physical bool) error {
	var options []clientv3.CompactOption
	if physical {
		options = append(options, clientv3.WithCompactPhysical())
	}
	_, err := call(ctx, bulkTimeout, "compact", func(ctx context.Context) (*clientv3.CompactResponse, error) {
		return c.etcd.Compact(ctx, revision, options...)
	})
	return unless(rpctypes.ErrCompacted, err)
}

func (c client) Defragment(ctx context.Context) error {
	_, err := call(ctx, bulkTimeout, "defragment", func(ctx context.Context) (*clientv3.DefragmentResponse, error) {
		return c.etcd.Defragment(ctx, c.url)
	})
	return err
}

func (c client) Snapshot(ctx context.Context, w io.Writer) error {
	_, err := call(ctx, bulkTimeout, "take a snapshot", func(ctx context.Context) (int64, error) {
		stream, err := c.etcd.SnapshotWithVersion(ctx)
		if err != nil {
			return 0, err
		}
		defer stream.Snapshot.Close()
		return io.Copy(w, stream.Snapshot)
	})
	return err
}

func (c client) Get(ctx context.Context, key string) (string, error) {
	reply, err := call(ctx, callTimeout, "read "+key, func(ctx context.Context) (*clientv3.GetResponse, error) {
		return c.etcd.Get(ctx, key)
	})
	if err != nil || len(reply.Kvs) == 0 {
		return "", err
	}
	return string(reply.Kvs[0].Value), nil
}

func (c client) Put(ctx context.Context, key, value string) error {
	return do(ctx, "write "+key, func(ctx context.Context) (*clientv3.PutResponse, error) {
		return c.etcd.Put(ctx, key, value)
	})
}

func (c client) CountKeys(ctx context.Context, prefixes ...string) (int64, error) {
	return call(ctx, callTimeout, "count the keys", func(ctx context.Context) (count int64, err error) {
		for _, prefix := range prefixes {
			reply, err := c.etcd.Get(ctx, prefix, clientv3.WithPrefix(), clientv3.WithCountOnly())
			if err != nil {
				return 0, err
			}
			count += reply.Count
		}
		return count, nil
	})
}
