package master

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	execv1 "k8s.io/client-go/pkg/apis/clientauthentication/v1"

	"leadline/lib/base/display"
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

func (p userParams) lifetime() time.Duration { return time.Duration(p.Days) * 24 * time.Hour }

func userCreate(ctx context.Context, u *unit.Unit, client *kube.Client, params userParams) (juju.Results, error) {
	if err := params.Recipient.Validate(); err != nil {
		return nil, err
	}
	user, err := users.Find(ctx, client, params.Name)
	if err != nil {
		return nil, err
	}
	namespace := tidy(params.Namespace)
	token, err := user.Create(ctx, client, users.Access{Role: strings.TrimSpace(params.Role), Namespace: namespace, For: params.lifetime()})
	if err != nil {
		return nil, err
	}
	results, err := tokenOf(user, access.Grant{Kind: access.Token, ID: token.UID, Name: user.Name}, token, namespace).handOver(ctx, u, params.Recipient)
	if err != nil {
		// Nobody has the token, and the name should be free for another try.
		return nil, errors.Join(err, user.Delete(ctx, client))
	}
	return results, nil
}

func tokenOf(user users.User, grant access.Grant, token users.Token, namespace string) credential {
	return credential{
		Grant: grant, context: user.Name, namespace: namespace, username: user.Subject(),
		expires: token.ExpirationTimestamp.Time, proof: execv1.ExecCredentialStatus{Token: token.Token},
	}
}

// userRenew needs the leader, which alone can change the secret of an earlier renewal.
func userRenew(ctx context.Context, u *unit.Unit, client *kube.Client, params userParams) (juju.Results, error) {
	if err := errors.Join(u.NeedLeader(ctx), params.Recipient.Validate()); err != nil {
		return nil, err
	}
	grants, accounts, err := readUsers(ctx, u, client)
	if err != nil {
		return nil, err
	}
	i := slices.IndexFunc(accounts, func(account users.Account) bool { return account.Name == tidy(params.Name) })
	if i < 0 {
		return nil, fmt.Errorf("there is no user %q: see user-list. For an administrator, run get-kubeconfig again", params.Name)
	}
	grant, known := grants.Find(accounts[i].UID)
	if !known || grant.Revoked {
		return nil, fmt.Errorf("user %s is suspended or deleted: see user-list", accounts[i].Name)
	}
	rights, err := users.Rights(ctx, client)
	if err != nil {
		return nil, err
	}
	token, err := accounts[i].Issue(ctx, client, params.lifetime())
	if err != nil {
		return nil, err
	}
	renewed := tokenOf(accounts[i].User, grant, token, users.Home(rights[accounts[i].Subject()]))
	renewed.renews = true
	return renewed.handOver(ctx, u, params.Recipient)
}

func userList(ctx context.Context, u *unit.Unit, client *kube.Client, _ noParams) (juju.Results, error) {
	grants, accounts, err := readUsers(ctx, u, client)
	if err != nil {
		return nil, err
	}
	rights, err := users.Rights(ctx, client)
	if err != nil {
		return nil, err
	}
	keys, err := readKeys(ctx, u)
	if err != nil {
		return nil, err
	}
	names, table := map[string][]string{"users": nil, "admins": nil}, display.Table{{"NAME", "ROLE", "NAMESPACE", "ENDS"}}
	for _, grant := range grants.Live(access.Admin, u.Now()) {
		names["admins"] = append(names["admins"], grant.Name)
		addRows(&table, grant.Name, []users.Right{{Role: "cluster-admin"}}, endOf(grant.Ends, u.Now()))
	}
	for _, account := range accounts {
		grant, known := grants.Find(account.UID)
		switch {
		case grant.Revoked:
		case !known && !grants.Inherited:
			names["suspended"] = append(names["suspended"], account.Name)
			addRows(&table, account.Name, rights[account.Subject()], "suspended")
		case grant.Exposed:
			names["exposed"] = append(names["exposed"], account.Name)
			fallthrough
		default:
			names["users"] = append(names["users"], account.Name)
			ends := endOf(account.Ends, u.Now())
			if !keys.Accepts(account.KeyID) {
				ends = "ended by rotate-keys"
			}
			addRows(&table, account.Name, rights[account.Subject()], ends)
		}
	}
	results := juju.Results{"table": table.String()}
	for key, list := range names {
		results[key] = strings.Join(list, ", ")
	}
	return results, nil
}

func addRows(table *display.Table, name string, rights []users.Right, ends string) {
	if len(rights) == 0 {
		table.Add(name, "none", "-", ends)
	}
	for _, right := range rights {
		table.Add(name, right.Role, cmp.Or(right.Namespace, "all"), ends)
	}
}

func endOf(ends, now time.Time) string {
	switch {
	case ends.IsZero():
		return "unknown"
	case ends.Before(now):
		return "ended " + ends.UTC().Format(time.DateOnly)
	}
	return ends.UTC().Format(time.DateOnly)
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
	user, err := users.Find(ctx, client, name)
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
