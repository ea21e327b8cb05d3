package master

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	execv1 "k8s.io/client-go/pkg/apis/clientauthentication/v1"

	"leadline/lib/base/handover"
	"leadline/lib/charm/unit"
	"leadline/lib/controlplane"
	"leadline/lib/juju"
	"leadline/lib/kube"
	"leadline/lib/kube/access"
	"leadline/lib/kube/users"
)

type userParams struct {
	Name      string             `json:"name"`
	Role      string             `json:"role"`
	Namespace string             `json:"namespace"`
	Days      int                `json:"days"`
	Recipient handover.Recipient `json:"recipient"`
}

func userCreate(ctx context.Context, u *unit.Unit, client *kube.Client, params userParams) (juju.Results, error) {
	user, err := users.Named(params.Name)
	if err := errors.Join(err, params.Recipient.Validate()); err != nil {
		return nil, err
	}
	token, err := user.Create(ctx, client, users.Access{
		Role: strings.TrimSpace(params.Role), Namespace: tidy(params.Namespace), For: time.Duration(params.Days) * 24 * time.Hour,
	})
	if err != nil {
		return nil, err
	}
	results, err := credential{
		Grant: access.Grant{Kind: access.Token, ID: token.UID, Name: user.Name}, context: user.Name, username: user.Subject(),
		expires: token.ExpirationTimestamp.Time, proof: execv1.ExecCredentialStatus{Token: token.Token},
	}.handOver(ctx, u, params.Recipient)
	if err != nil {
		// Nobody has the token, and the name should be free for another try.
		return nil, errors.Join(err, user.Delete(ctx, client))
	}
	return results, nil
}

func userList(ctx context.Context, u *unit.Unit, client *kube.Client, _ noParams) (juju.Results, error) {
	grants, accounts, err := readUsers(ctx, u, client)
	if err != nil {
		return nil, err
	}
	names := map[string][]string{"users": nil, "admins": nil}
	for _, grant := range grants.Live(access.Admin, u.Now()) {
		names["admins"] = append(names["admins"], grant.Name)
	}
	for _, account := range accounts {
		grant, known := grants.Find(account.UID)
		switch {
		case grant.Revoked:
		case !known && !grants.Inherited:
			names["suspended"] = append(names["suspended"], account.Name)
		case grant.Exposed:
			names["exposed"] = append(names["exposed"], account.Name)
			fallthrough
		default:
			names["users"] = append(names["users"], account.Name)
		}
	}
	results := juju.Results{}
	for key, list := range names {
		results[key] = strings.Join(list, ", ")
	}
	return results, nil
}

func readUsers(ctx context.Context, u *unit.Unit, client *kube.Client) (*access.Editor, []users.Account, error) {
	grants, err := controlplane.OpenAccess(ctx, u)
	if grants == nil {
		return nil, nil, err
	}
	accounts, err := users.List(ctx, client)
	return grants, accounts, err
}

// userDelete revokes first, which needs no API: the leader deletes the account of a revoked user.
func userDelete(ctx context.Context, u *unit.Unit, client *kube.Client, params nameParam) (juju.Results, error) {
	grants, err := controlplane.OpenAccess(ctx, u)
	if grants == nil {
		return nil, err
	}
	name, revoked := tidy(params.Name), false
	for _, grant := range slices.Concat(grants.Live(access.Admin, u.Now()), grants.Live(access.Token, u.Now())) {
		if grant.Name == name {
			grant.Revoked, revoked = true, true
			if err := grants.Record(ctx, grant); err != nil {
				return nil, err
			}
		}
	}
	user, err := users.Named(name)
	if err == nil {
		err = user.Delete(ctx, client)
	}
	if err != nil && !revoked {
		return nil, err
	}
	return juju.Results{"msg": "user " + name + " is deleted; its credential stops working within 10 seconds"}, nil
}

func userResume(ctx context.Context, u *unit.Unit, client *kube.Client, params nameParam) (juju.Results, error) {
	grants, accounts, err := readUsers(ctx, u, client)
	if err != nil {
		return nil, err
	}
	name := tidy(params.Name)
	for _, account := range grants.Suspended(accounts) {
		if account.Name == name {
			return juju.Results{"msg": "the token of " + name + " works again"}, grants.Record(ctx, access.Grant{Kind: access.Token, ID: account.UID, Name: name})
		}
	}
	return nil, fmt.Errorf("there is no suspended user %q: see user-list", params.Name)
}
