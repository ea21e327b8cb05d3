package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/juju/cmd/v3"
	"github.com/juju/gnuflag"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/clientcmd/api"

	"leadline/cmd/juju-leadline/model"
	"leadline/lib/base/disk"
	"leadline/lib/base/handover"
	"leadline/lib/base/layout"
	"leadline/lib/base/loop"
)

// kubeconfigLimit allows for the hooks that an action may have to wait behind.
const kubeconfigLimit = 2 * time.Minute

type kubeconfigCommand struct {
	cmd.CommandBase
	*target
	application, name, output string
	user, role, namespace     string
	days                      int
	renew                     bool
}

func (*kubeconfigCommand) Info() *cmd.Info {
	return &cmd.Info{
		Name:    "kubeconfig",
		Purpose: "Get a kubeconfig that Juju keeps no copy of.",
		Doc: `Runs get-kubeconfig on the leading master, and adds the cluster to the file
that kubectl uses. The other clusters in that file stay. With --user it runs
user-create instead, or user-renew with --renew, and needs --output. The action
user-delete revokes either.`,
	}
}

func (k *kubeconfigCommand) SetFlags(f *gnuflag.FlagSet) {
	f.StringVar(&k.output, "o", "", "The file to add it to, or - to print it")
	f.StringVar(&k.output, "output", "", "")
	f.StringVar(&k.application, "application", "", "The masters' application, if the model has several")
	f.StringVar(&k.name, "name", "", "Who it is for, in the audit log (default: your Juju user)")
	f.StringVar(&k.user, "user", "", "Create this user, in place of an administrator")
	f.StringVar(&k.role, "role", "", "The user's ClusterRole")
	f.StringVar(&k.namespace, "namespace", "", "The one namespace in which the user has that role")
	f.BoolVar(&k.renew, "renew", false, "Give a user who exists a new token")
	f.IntVar(&k.days, "days", 0, "How long the user's token lasts (default: 365)")
}

func (k *kubeconfigCommand) Init(args []string) error {
	switch {
	case k.user == "" && (k.role != "" || k.namespace != "" || k.days != 0):
		return errors.New("--role, --namespace and --days need --user")
	case k.renew && (k.user == "" || k.role != "" || k.namespace != ""):
		return errors.New("--renew needs --user, and changes neither --role nor --namespace")
	case k.user != "" && k.name != "":
		return errors.New("give --user or --name, not both")
	case k.user != "" && k.output == "":
		return errors.New("--user needs --output, the file to give to that user")
	}
	return cmd.CheckEmpty(args)
}

func (k *kubeconfigCommand) Run(console *cmd.Context) error {
	c, err := k.open(console)
	if err != nil {
		return err
	}
	defer c.Close()
	if k.output == "-" {
		kubeconfig, _, err := k.fetch(console, c)
		if err == nil {
			_, err = console.Stdout.Write(kubeconfig)
		}
		return err
	}
	file := console.AbsPath(cmp.Or(k.output, clientcmd.NewDefaultClientConfigLoadingRules().GetDefaultFilename()))
	// Read first, so that no credential is made only to be lost.
	config, err := clientcmd.LoadFromFile(file)
	if errors.Is(err, fs.ErrNotExist) {
		config, err = api.NewConfig(), os.MkdirAll(filepath.Dir(file), 0o700)
	}
	if err != nil {
		return fmt.Errorf("cannot add to %s: %w", file, err)
	}
	kubeconfig, username, err := k.fetch(console, c)
	if err != nil {
		return err
	}
	added, err := clientcmd.Load(kubeconfig)
	if err != nil {
		return err
	}
	maps.Copy(config.Clusters, added.Clusters)
	maps.Copy(config.AuthInfos, added.AuthInfos)
	maps.Copy(config.Contexts, added.Contexts)
	config.CurrentContext = added.CurrentContext
	if err := save(file, *config); err != nil {
		return fmt.Errorf("cannot add to %s: %w", file, err)
	}
	_, err = fmt.Fprintf(console.Stdout, "%s now uses the context %s, as %s.\n", file, config.CurrentContext, username)
	return err
}

func (k *kubeconfigCommand) fetch(ctx context.Context, c cluster) (kubeconfig []byte, username string, err error) {
	masters, err := k.masters(c)
	if err != nil {
		return nil, "", err
	}
	action, params := "get-kubeconfig", model.Params{"name": cmp.Or(k.name, c.User())}
	if k.renew {
		action, params = "user-renew", model.Params{"name": k.user}
	} else if k.user != "" {
		action, params = "user-create", model.Params{"name": k.user, "role": k.role, "namespace": k.namespace}
	}
	if k.days != 0 {
		params["days"] = k.days
	}
	ctx, cancel := withLimit(ctx, kubeconfigLimit)
	defer cancel()
	kubeconfig, err = handover.Receive(func(recipient handover.Recipient) (string, error) {
		params[handover.Param] = string(recipient)
		result := c.RunActionOn(ctx, []string{masters + "/leader"}, action, params)[0]
		username = result.Values["username"]
		return result.Values[handover.Result], result.Err
	})
	if err == nil && !k.renew {
		awaitPeers(ctx, c, masters)
	}
	return kubeconfig, username, err
}

// awaitPeers gives the other masters time to run a hook. Each refuses a new credential until it has
// heard of it, and the kubeconfig may lead to any of them.
func awaitPeers(ctx context.Context, c cluster, masters string) {
	const limit, pause = 20 * time.Second, 250 * time.Millisecond
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	for now := c.status; slices.ContainsFunc(c.status.Units(), func(before model.Unit) bool {
		return before.Application == masters && !before.Leader && !ranHook(before, now)
	}); {
		loop.Sleep(ctx, pause)
		var err error
		if now, err = c.Status(ctx); err != nil || ctx.Err() != nil {
			return // The credential is made, and must not be lost.
		}
	}
}

// ranHook is also true of a unit that will not.
func ranHook(before model.Unit, now model.Status) bool {
	return !slices.ContainsFunc(now.Units(), func(unit model.Unit) bool {
		return unit.Name == before.Name && (unit.Agent == model.Executing || unit.Agent == model.Idle && unit.AgentSince.Equal(before.AgentSince))
	})
}

// masters names the application to ask.
func (k *kubeconfigCommand) masters(c cluster) (string, error) {
	var names []string
	for _, application := range c.status.Running(layout.Master.Charm()) {
		if k.application == "" || k.application == application.Name {
			names = append(names, application.Name)
		}
	}
	switch len(names) {
	case 0:
		return "", fmt.Errorf("model %s has no %s", c.Model(), cmp.Or(k.application, layout.Master.Charm()))
	case 1:
		return names[0], nil
	}
	return "", fmt.Errorf("model %s has the masters %s: choose with --application", c.Model(), strings.Join(names, " and "))
}

// save replaces a file, or the one that it links to, in one step.
func save(file string, config api.Config) error {
	data, err := clientcmd.Write(config)
	if err != nil {
		return err
	}
	if linked, err := filepath.EvalSymlinks(file); err == nil {
		file = linked
	}
	return disk.Write(file, data, disk.Private)
}
