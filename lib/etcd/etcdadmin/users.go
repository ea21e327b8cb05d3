package etcdadmin

import (
	"context"
	"maps"
	"slices"

	"go.etcd.io/etcd/api/v3/authpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/protobuf/proto"
)

// Role is what a user may do.
type Role string

const (
	// Root may do everything. Kubernetes needs it, since etcd lets no other compact.
	Root Role = "root"
	// Guest may read and write every key but Kubernetes' and Leadline's.
	Guest Role = "guest"
	// NoRole may do nothing.
	NoRole Role = ""
)

const (
	// RootUser is the charm itself. No data that asks for a user lacks this one.
	RootUser = "root"
	// KubernetesPrefix begins the key of each of Kubernetes' objects.
	KubernetesPrefix = "/registry/"
)

// Users are roles by the common name of a client's certificate.
type Users map[string]Role

// Auth is who may use etcd.
type Auth struct {
	// Enabled is false while every certificate may do everything.
	Enabled bool
	// Users has NoRole for one whose roles the charm did not give.
	Users Users
}

// GuestPermissions returns the ranges between the keys that a Guest may not use.
func GuestPermissions() []*authpb.Permission {
	const first, noEnd, compaction = "\x00", "\x00", "compact_rev_key"
	var permissions []*authpb.Permission
	for _, span := range [][2]string{
		{first, "/leadline/"},
		{clientv3.GetPrefixRangeEnd("/leadline/"), KubernetesPrefix},
		{clientv3.GetPrefixRangeEnd(KubernetesPrefix), compaction},
		{compaction + "\x00", noEnd},
	} {
		permissions = append(permissions, &authpb.Permission{PermType: authpb.Permission_READWRITE, Key: []byte(span[0]), RangeEnd: []byte(span[1])})
	}
	return permissions
}

// Enforce makes these the only users that have a role. It enables authentication last, so none of them is ever locked out.
func Enforce(ctx context.Context, member Client, have Auth, want Users) error {
	for name, role := range have.Users {
		if want[name] != role && name != RootUser {
			if err := member.DeleteUser(ctx, name); err != nil {
				return err
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(want)) {
		if have.Users[name] != want[name] {
			if err := member.AddUser(ctx, name, want[name]); err != nil {
				return err
			}
		}
	}
	if have.Enabled {
		return nil
	}
	return member.EnableAuth(ctx)
}

func (c client) Auth(ctx context.Context) (Auth, error) {
	return call(ctx, callTimeout, "list the users", func(ctx context.Context) (Auth, error) {
		status, err := c.etcd.AuthStatus(ctx)
		if err != nil {
			return Auth{}, err
		}
		list, err := c.etcd.UserList(ctx)
		if err != nil {
			return Auth{}, err
		}
		auth := Auth{Enabled: status.Enabled, Users: Users{}}
		for _, name := range list.Users {
			user, err := c.etcd.UserGet(ctx, name)
			if err != nil {
				return Auth{}, err
			}
			switch {
			case slices.Contains(user.Roles, string(Root)):
				auth.Users[name] = Root
			case slices.Equal(user.Roles, []string{string(Guest)}):
				auth.Users[name] = Guest
			default:
				auth.Users[name] = NoRole
			}
		}
		return auth, nil
	})
}

func (c client) AddUser(ctx context.Context, name string, role Role) error {
	return do(ctx, "add the user "+name, func(ctx context.Context) (*clientv3.AuthUserGrantRoleResponse, error) {
		if role == Guest {
			if err := c.defineGuest(ctx); err != nil {
				return nil, err
			}
		}
		_, err := c.etcd.UserAddWithOptions(ctx, name, "", &clientv3.UserAddOptions{NoPassword: true})
		if err := unless(rpctypes.ErrUserAlreadyExist, err); err != nil || role == NoRole {
			return nil, err
		}
		return c.etcd.UserGrantRole(ctx, name, string(role))
	})
}

// defineGuest changes only what differs, since etcd fails the requests that a change overtakes.
func (c client) defineGuest(ctx context.Context) error {
	_, err := c.etcd.RoleAdd(ctx, string(Guest))
	if err := unless(rpctypes.ErrRoleAlreadyExist, err); err != nil {
		return err
	}
	role, err := c.etcd.RoleGet(ctx, string(Guest))
	if err != nil {
		return err
	}
	for _, extra := range without(role.Perm, GuestPermissions()) {
		if _, err := c.etcd.RoleRevokePermission(ctx, string(Guest), string(extra.Key), string(extra.RangeEnd)); err != nil {
			return err
		}
	}
	for _, missing := range without(GuestPermissions(), role.Perm) {
		if _, err := c.etcd.RoleGrantPermission(ctx, string(Guest), string(missing.Key), string(missing.RangeEnd), clientv3.PermissionType(missing.PermType)); err != nil {
			return err
		}
	}
	return nil
}

func without(all, some []*authpb.Permission) []*authpb.Permission {
	return slices.DeleteFunc(slices.Clone(all), func(p *authpb.Permission) bool {
		return slices.ContainsFunc(some, func(q *authpb.Permission) bool { return proto.Equal(p, q) })
	})
}

func (c client) DeleteUser(ctx context.Context, name string) error {
	return unless(rpctypes.ErrUserNotFound, do(ctx, "delete the user "+name, func(ctx context.Context) (*clientv3.AuthUserDeleteResponse, error) {
		return c.etcd.UserDelete(ctx, name)
	}))
}

func (c client) EnableAuth(ctx context.Context) error {
	return do(ctx, "enable authentication", c.etcd.AuthEnable)
}
