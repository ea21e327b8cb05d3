package etcd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"

	"leadline/lib/base/display"
	"leadline/lib/base/options"
	"leadline/lib/charm/unit"
	"leadline/lib/etcd/etcdadmin"
	"leadline/lib/etcd/etcdbackup"
	"leadline/lib/juju"
)

func (o runner) snapshot(ctx context.Context, local etcdadmin.Client) (juju.Results, error) {
	params, paramsErr := juju.Params[struct {
		Target string `json:"target"`
	}](ctx, o.Hook)
	store, _, storeErr := o.Store(ctx)
	settings, settingsErr := o.settings(ctx)
	if err := errors.Join(paramsErr, storeErr, settingsErr); err != nil {
		return nil, err
	}
	folder := cmp.Or(options.Trim(params.Target), store.Snapshots())
	if !filepath.IsAbs(folder) {
		return nil, fmt.Errorf("target %q is not an absolute path", folder)
	}
	snapshot, err := etcdbackup.Folder(folder).Take(ctx, local, etcdbackup.Manual, o.Now())
	if err != nil {
		return nil, err
	}
	results := juju.Results{
		"path": snapshot.Path, "sha256": snapshot.SHA256, "size": size(snapshot.Size),
		"revision": strconv.FormatInt(snapshot.Revision, 10), "keys": strconv.Itoa(snapshot.Keys),
	}
	if master, atRisk := o.KeysAtRisk(ctx); atRisk {
		results["warning"] = fmt.Sprintf("no export holds the cluster's present keys, and no other model can read this snapshot's Secrets without them: "+
			"juju run %s/leader export-keys", master.Application())
	}
	if err := giveToFolderOwner(snapshot.Path); err != nil || settings.S3.Host == "" {
		return results, err
	}
	url, err := o.Copy(ctx, settings, snapshot.Path)
	if url == "" {
		return results, fmt.Errorf("the snapshot is saved, but not copied: %w", err)
	}
	if results["s3"] = url; err != nil {
		results["warning"] = strings.TrimSpace(results["warning"] + "\nold snapshots cannot be deleted from " + err.Error())
	}
	return results, nil
}

// giveToFolderOwner lets juju scp, which does not run as root, fetch a file from a home folder.
func giveToFolderOwner(path string) error {
	folder, err := os.Stat(filepath.Dir(path))
	if err != nil {
		return err
	}
	if owner, ok := folder.Sys().(*syscall.Stat_t); ok && int(owner.Uid) != os.Getuid() {
		return os.Lchown(path, int(owner.Uid), int(owner.Gid))
	}
	return nil
}

func (o runner) listSnapshots(ctx context.Context, _ *unit.Unit) (juju.Results, error) {
	store, _, storeErr := o.Store(ctx)
	settings, settingsErr := o.settings(ctx)
	if err := errors.Join(storeErr, settingsErr); err != nil {
		return nil, err
	}
	folder := etcdbackup.Folder(store.Snapshots())
	local, err := folder.List()
	if err != nil {
		return nil, err
	}
	results := juju.Results{"local": describe(local, folder.Path)}
	aside, err := store.ListAside()
	if len(aside) > 0 {
		rows := display.Table{{"NAME", "REVISION", "KEYS"}}
		for _, name := range aside {
			row := []string{name, "unreadable", "-"}
			if contents, err := etcdbackup.Inspect(store.Database(name)); err == nil {
				row = []string{name, strconv.FormatInt(contents.Revision, 10), strconv.Itoa(contents.Keys)}
			}
			rows = append(rows, row)
		}
		results["aside"] = rows.String()
	}
	if err != nil || settings.S3.Host == "" {
		return results, err
	}
	bucket, err := o.Bucket(ctx, settings)
	if err != nil {
		return results, err
	}
	copies, err := bucket.List(ctx)
	if err != nil {
		return results, err
	}
	results["s3"] = describe(copies, bucket.URL)
	return results, nil
}

// describe shows the newest entries, which is as many as Juju takes in one result.
func describe(entries []etcdbackup.Entry, locate func(name string) string) string {
	const most = 200
	if len(entries) == 0 {
		return "none"
	}
	rows := display.Table{{"FILE", "TAKEN", "SIZE"}}
	for _, entry := range entries[max(len(entries)-most, 0):] {
		rows.Add(locate(entry.Name), entry.Taken.Format(time.RFC3339), size(entry.Size))
	}
	if older := len(entries) - most; older > 0 {
		return fmt.Sprintf("%sand %d older ones\n", rows.String(), older)
	}
	return rows.String()
}
