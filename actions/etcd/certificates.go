package etcd

import (
	"archive/tar"
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"time"

	"leadline/lib/base/disk"
	"leadline/lib/base/options"
	"leadline/lib/base/rotation"
	"leadline/lib/charm/unit"
	"leadline/lib/etcd/etcdadmin"
	"leadline/lib/etcd/etcdpeers"
	"leadline/lib/etcd/etcdunit"
	"leadline/lib/juju"
)

// rotateCertificates works on any unit, since all follow the highest epoch among them.
func (o runner) rotateCertificates(ctx context.Context, _ *unit.Unit) (juju.Results, error) {
	if err := o.tellPeers(ctx, func(me *etcdpeers.Peer, all etcdpeers.View) { me.Epoch = all.Epoch() + 1 }); err != nil {
		return nil, err
	}
	return juju.Results{"outcome": "every member and related client gets a new certificate"}, nil
}

// rotateCA leaves the first phase to the next hook, when Juju has committed it.
func (o runner) rotateCA(ctx context.Context, _ *unit.Unit) (juju.Results, error) {
	params, err := juju.Params[rotation.Params](ctx, o.Hook)
	if err := cmp.Or(err, o.NeedLeader(ctx)); err != nil {
		return nil, err
	}
	authority, err := o.authority(ctx)
	if err != nil {
		return nil, err
	}
	results := juju.Results{}
	if authority.Rotation.Running() {
		results["outcome"] = authority.Rotation.Regrace(params.Grace())
	} else {
		results["outcome"] = "the CA is replaced in three phases; the leader's status shows progress"
		results["next"] = "packaged credentials end with the old CA. One that is made from now on outlasts it: run package-client-credentials"
		authority, err = authority.Follow(rotation.Begin(params.Grace()), o.Now())
	}
	if err := cmp.Or(err, o.WakeSoon()); err != nil {
		return nil, err
	}
	return results, etcdunit.AuthoritySecret.Update(ctx, o.Hook, authority)
}

func (o runner) authority(ctx context.Context) (etcdunit.Authority, error) {
	authority, found, err := etcdunit.AuthoritySecret.Read(ctx, o.Hook)
	if err == nil && !found {
		err = errors.New("etcd has no CA: the status says why")
	}
	return authority, err
}

// packageCredentials leaves the key in a file, since an action's results are kept by the controller.
func (o runner) packageCredentials(ctx context.Context, local etcdadmin.Client) (juju.Results, error) {
	authority, err := o.authority(ctx)
	if err != nil {
		return nil, err
	}
	list, err := local.MemberList(ctx)
	if err != nil {
		return nil, err
	}
	var urls []string
	for _, voter := range list.Voters() {
		urls = append(urls, voter.ClientURL)
	}
	credential := etcdpeers.NewCredential("c"+strings.ToLower(rand.Text()[:7]), o.Now()) // The letter keeps YAML from reading a number.
	credential.Issuer = authority.Newest().Cert.Digest()
	cert, key, err := authority.Newest().Issue(etcdunit.ClientIdentity(credential.User(), 0), o.Now())
	if err != nil {
		return nil, err
	}
	if err := o.record(ctx, credential); err != nil {
		return nil, err
	}
	if err := local.AddUser(ctx, credential.User(), etcdadmin.Root); err != nil {
		return nil, err
	}
	environment := fmt.Sprintf("export ETCDCTL_ENDPOINTS=%s\nexport ETCDCTL_CACERT=\"$PWD/ca.crt\"\n"+
		"export ETCDCTL_CERT=\"$PWD/client.crt\"\nexport ETCDCTL_KEY=\"$PWD/client.key\"\n", strings.Join(urls, ","))
	archive, err := pack(o.Now(), []packed{
		{"ca.crt", string(authority.Bundle())}, {"client.crt", string(cert)}, {"client.key", string(key)}, {"etcdctl.env", environment},
	})
	if err != nil {
		return nil, err
	}
	path := o.Paths.Host("/home/ubuntu/etcd_credentials.tar.gz")
	if err := disk.Write(path, archive, disk.Private); err != nil {
		return nil, err
	}
	return juju.Results{"id": credential.ID, "path": path, "fetch": fmt.Sprintf("juju scp %s:%s .", o.Hook.Unit, path)}, giveToFolderOwner(path)
}

// record tells the peers of credentials. Any unit may, since all take the union of what they hear.
func (o runner) record(ctx context.Context, credentials ...etcdpeers.Credential) error {
	return o.tellPeers(ctx, func(me *etcdpeers.Peer, _ etcdpeers.View) { me.Credentials = append(me.Credentials, credentials...) })
}

func (o runner) tellPeers(ctx context.Context, edit func(me *etcdpeers.Peer, all etcdpeers.View)) error {
	cluster, err := o.Cluster(ctx)
	if err != nil {
		return err
	}
	me := cluster.Peers[o.Hook.Unit]
	edit(&me, cluster.View)
	return etcdpeers.PeerKey.Write(ctx, cluster.Relation.Mine(), me)
}

// revokeCredentials needs no quorum: what it cannot delete now, the leader does.
func (o runner) revokeCredentials(ctx context.Context, _ *unit.Unit) (juju.Results, error) {
	params, paramsErr := juju.Params[struct {
		ID string `json:"id"`
	}](ctx, o.Hook)
	cluster, clusterErr := o.Cluster(ctx)
	if err := errors.Join(paramsErr, clusterErr); err != nil {
		return nil, err
	}
	id := strings.ToLower(options.Trim(params.ID))
	var revoked []etcdpeers.Credential
	var valid []string
	for _, credential := range cluster.Credentials(cluster.Access, o.Now()) {
		if id == "all" || id == credential.ID {
			credential.Revoked = true
			revoked = append(revoked, credential)
		} else if !credential.Revoked {
			valid = append(valid, credential.ID)
		}
	}
	results := juju.Results{"valid": cmp.Or(strings.Join(valid, ", "), "none")}
	if len(revoked) == 0 {
		return results, fmt.Errorf("no credential has the id %.40q: give one of those that are valid, or all", id)
	}
	if err := o.record(ctx, revoked...); err != nil {
		return nil, err
	}
	results["outcome"] = "revoked; the members restart one at a time, which ends the watches that are open"
	if err := o.deleteUsers(ctx, revoked); err != nil {
		results["outcome"] = fmt.Sprintf("revoked as soon as a member serves; this one does not: %v", err)
	}
	return results, nil
}

func (o runner) deleteUsers(ctx context.Context, credentials []etcdpeers.Credential) error {
	local, err := o.DialLocal()
	if err != nil {
		return err
	}
	defer local.Close()
	for _, credential := range credentials {
		// The tombstone comes first, or the leader could put back a user that it finds missing.
		if err := local.AddUser(ctx, credential.Tombstone(), etcdadmin.NoRole); err != nil {
			return err
		}
		if err := local.DeleteUser(ctx, credential.User()); err != nil {
			return err
		}
	}
	return nil
}

type packed struct{ name, content string }

func pack(now time.Time, files []packed) ([]byte, error) {
	var archive bytes.Buffer
	zipper := gzip.NewWriter(&archive)
	writer := tar.NewWriter(zipper)
	for _, file := range files {
		header := &tar.Header{Name: "etcd_credentials/" + file.name, Mode: int64(disk.Private), Size: int64(len(file.content)), ModTime: now}
		if err := writer.WriteHeader(header); err != nil {
			return nil, err
		}
		if _, err := writer.Write([]byte(file.content)); err != nil {
			return nil, err
		}
	}
	err := errors.Join(writer.Close(), zipper.Close())
	return archive.Bytes(), err
}
