package access

import (
	"cmp"
	"context"
	"slices"
	"time"

	"k8s.io/client-go/kubernetes"

	"leadline/lib/base/pki"
	"leadline/lib/base/reason"
	"leadline/lib/kube"
	"leadline/lib/kube/users"
)

const (
	// CodeExposed is a credential that Juju's task history holds in clear.
	CodeExposed reason.Code = "credential-exposed"
	// CodeSuspended is a user who is in etcd's data and not in the ledger.
	CodeSuspended reason.Code = "user-suspended"
)

const (
	// OldAdmins is the name of all certificates that get-kubeconfig once returned in clear.
	OldAdmins = "old-admins"
	// oldAdminsID is the name in each of them.
	oldAdminsID = "admin"
	// oldAdminsGrace is the time that their holders have to fetch another.
	oldAdminsGrace = 7 * 24 * time.Hour
)

// Cluster is the data that the leader holds the ledger against.
type Cluster struct {
	Client kubernetes.Interface
	// Era changes with each restore of etcd. It is empty if etcd does not tell of those.
	Era string
	// OnlyCA is the digest of the cluster's CA, if all earlier ones have been dropped.
	OnlyCA string
	// PlainNodes returns the user names of the nodes whose certificates name no Holder.
	PlainNodes func(context.Context) ([]string, error)
}

// ledgerCopy is kept in etcd for the next master application, whose peer data will be new.
type ledgerCopy struct {
	Ledger
	Model string `json:"model"`
	Era   string `json:"era"`
}

// Review brings the ledger and the users' accounts in line, on the leader. It returns the accounts that remain.
func (e *Editor) Review(ctx context.Context, c Cluster) ([]users.Account, error) {
	accounts, err := users.List(ctx, c.Client)
	if err != nil {
		return nil, err
	}
	if !e.Settled {
		if err := e.settle(ctx, c, accounts); err != nil {
			return nil, err
		}
	}
	for i, grant := range e.Grants {
		switch {
		case grant.Kind == Admin && c.OnlyCA != "" && grant.Issuer != c.OnlyCA:
			e.Grants[i].Revoked = true
		case grant.Kind != Token || grant.Revoked:
		case slices.ContainsFunc(accounts, func(a users.Account) bool { return a.UID == grant.ID }):
			e.Grants[i].Era = c.Era
		case grant.Era == c.Era:
			// No restore took the account, so someone has deleted it.
			e.Grants[i].Revoked = true
		}
	}
	var remain []users.Account
	for _, account := range accounts {
		if grant, _ := e.Find(account.UID); grant.Revoked {
			err = cmp.Or(err, account.Delete(ctx, c.Client))
		} else {
			remain = append(remain, account)
		}
	}
	return remain, err
}

// settle takes over what was handed out before this ledger began. It lets no person
// in on the word of restored data, which knows nothing of later revocations.
func (e *Editor) settle(ctx context.Context, c Cluster, accounts []users.Account) error {
	kept, found, err := copyRecord().Read(ctx, c.Client)
	if err != nil {
		return err
	}
	if kept.Model == e.hook.ModelUUID {
		current := c.Era != "" && kept.Era == c.Era
		e.merge(slices.DeleteFunc(kept.Grants, func(g Grant) bool { return !current && !g.Revoked && g.Kind != PlainNode })...)
		for _, removal := range kept.Removals {
			e.Remove(removal)
		}
	}
	if !found {
		nodes, err := c.PlainNodes(ctx)
		if err != nil {
			return err
		}
		for _, name := range nodes {
			e.merge(Grant{Kind: PlainNode, ID: name, Ends: e.now.Add(pki.Life)})
		}
	}
	if !found && e.Inherited {
		e.merge(Grant{Kind: Admin, ID: oldAdminsID, Name: OldAdmins, Ends: e.now.Add(oldAdminsGrace), Exposed: true})
		for _, account := range accounts {
			e.merge(Grant{Kind: Token, ID: account.UID, Name: account.Name, Exposed: true})
		}
	}
	e.Settled, e.Inherited, e.Lost = true, false, false
	return nil
}

func copyRecord() kube.Record[ledgerCopy] {
	return kube.Record[ledgerCopy]{Name: "leadline-access", Field: "ledger"}
}

// SaveCopy leaves a settled ledger in etcd.
func (e *Editor) SaveCopy(ctx context.Context, c Cluster) error {
	if !e.Settled {
		return nil
	}
	return copyRecord().Save(ctx, c.Client, ledgerCopy{Ledger: e.Ledger, Model: e.hook.ModelUUID, Era: c.Era})
}

// Suspended returns the accounts of which the ledger knows nothing.
func (l *Ledger) Suspended(accounts []users.Account) []users.Account {
	return slices.DeleteFunc(slices.Clone(accounts), func(a users.Account) bool {
		_, known := l.Find(a.UID)
		return known
	})
}

// Advice returns a note of what the operator has yet to do, if anything.
func (e *Editor) Advice(accounts []users.Account) error {
	if suspended := e.Suspended(accounts); len(suspended) > 0 {
		return reason.Note(CodeSuspended, "restored user %s is suspended", suspended[0].Name).WithFix("run user-resume or user-delete")
	}
	for _, grant := range slices.Concat(e.Live(Admin, e.now), e.Live(Token, e.now)) {
		switch {
		case !grant.Exposed:
		case grant.Kind == Admin:
			return reason.Note(CodeExposed, "old admin kubeconfigs end on %s", grant.Ends.UTC().Format(time.DateOnly)).WithFix("juju-leadline kubeconfig")
		default:
			return reason.Note(CodeExposed, "Juju's tasks show the token of %s", grant.Name).WithFix("run user-delete, then user-create")
		}
	}
	return nil
}
