package etcd

import (
	"archive/tar"
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"leadline/lib/disk"
	"leadline/lib/etcdadmin"
	"leadline/lib/etcdnode"
	"leadline/lib/etcdpeers"
	"leadline/lib/juju"
	"leadline/lib/unit"
)

// rotateCertificates works on any unit, since all follow the highest epoch among them.
func (o operator) rotateCertificates(ctx context.Context, _ *unit.Unit) (juju.Results, error) {
	cluster, err := o.Cluster(ctx)
	if err != nil {
		return nil, err
	}
	me := cluster.Peers[o.Hook.Unit]
	me.Epoch = cluster.Epoch() + 1
	if err := etcdpeers.PeerKey.Write(ctx, cluster.Relation.Mine(), me); err != nil {
		return nil, err
	}
	return juju.Results{"outcome": "every member and related client gets a new certificate"}, nil
}

// packageCredentials leaves the key in a file, since an action's results are kept by the controller.
func (o operator) packageCredentials(ctx context.Context, local etcdadmin.Client) (juju.Results, error) {
	authority, found, err := etcdnode.AuthoritySecret.Read(ctx, o.Hook)
	if err != nil || !found {
		return nil, cmp.Or(err, errors.New("etcd has no CA: the status says why"))
	}
	roster, err := local.Roster(ctx)
	if err != nil {
		return nil, err
	}
	var urls []string
	for _, voter := range roster.Voters() {
		urls = append(urls, voter.ClientURL)
	}
	cert, key, err := authority.Issue(etcdnode.ClientIdentity("operator", 0), o.Now())
	if err != nil {
		return nil, err
	}
	environment := fmt.Sprintf("export ETCDCTL_ENDPOINTS=%s\nexport ETCDCTL_CACERT=\"$PWD/ca.crt\"\n"+
		"export ETCDCTL_CERT=\"$PWD/client.crt\"\nexport ETCDCTL_KEY=\"$PWD/client.key\"\n", strings.Join(urls, ","))
	archive, err := pack(o.Now(), []packed{
		{"ca.crt", string(authority.Cert)}, {"client.crt", string(cert)}, {"client.key", string(key)}, {"etcdctl.env", environment},
	})
	if err != nil {
		return nil, err
	}
	path := o.Paths.Host("/home/ubuntu/etcd_credentials.tar.gz")
	if err := disk.Write(path, archive, disk.Private); err != nil {
		return nil, err
	}
	return juju.Results{"path": path, "fetch": fmt.Sprintf("juju scp %s:%s .", o.Hook.Unit, path)}, giveToFolderOwner(path)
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
