package master

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"
	"time"

	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"leadline/lib/addons/cloudcontroller"
	"leadline/lib/base/disk"
	"leadline/lib/base/loop"
	"leadline/lib/charm/unit"
	"leadline/lib/controlplane"
	"leadline/lib/juju"
	"leadline/lib/kube"
	"leadline/lib/kube/pool"
	"leadline/lib/kube/smoke"
	"leadline/lib/node"
)

func smokeTest(ctx context.Context, u *unit.Unit, client *kube.Client, _ noParams) (juju.Results, error) {
	current, err := u.Store().Current()
	if err != nil {
		return nil, err
	}
	if current == nil {
		return nil, errors.New("this unit has no payload yet; juju status says why")
	}
	image, found := current.Image("smoke")
	if !found {
		return nil, errors.New("this unit's payload has no smoke image")
	}
	// The action is parallel, and a second run would take the first's pods for leftovers.
	lock, err := os.OpenFile(u.Paths.State("smoke-test.lock"), os.O_CREATE|os.O_RDWR, disk.Private)
	if err != nil {
		return nil, fmt.Errorf("cannot lock the smoke test: %w", err)
	}
	defer lock.Close()
	const longestRun = 10 * time.Minute
	if !loop.NewBudget(longestRun).Until(ctx, func() bool { return syscall.Flock(int(lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB) == nil }) {
		return nil, errors.New("another smoke test is still running on this unit; see juju operations")
	}

	features, err := featuresOf(ctx, u, client)
	if err != nil {
		return nil, err
	}
	name, err := node.Name(u)
	if err != nil {
		return nil, err
	}
	limits := smoke.DefaultLimits().After(u.Now().Sub(u.Services.ChangedAt(controlplane.APIServer)))
	report := smoke.Test{
		Client: client, Console: smoke.Kubelets{Client: client}, Outside: smoke.Wire{Node: name, Source: pool.Cluster{Client: client}},
		Image: image.Ref, Runner: string(u.Unit), Limits: limits, Features: features,
		Progress: func(step smoke.Result) { u.Progress(ctx, "%s: %s", step.Name, step.Verdict()) },
	}.Run(ctx)
	results := juju.Results{"result": "passed", "steps": report.String(), "nodes": strings.Join(report.Nodes, ", ")}
	if report.Err() != nil {
		results["result"] = "failed"
	}
	return results, report.Err()
}

func featuresOf(ctx context.Context, u *unit.Unit, client *kube.Client) (smoke.Features, error) {
	options, optionsErr := juju.Config[controlplane.Options](ctx, u.Hook)
	classes, classesErr := client.StorageV1().StorageClasses().List(ctx, metav1.ListOptions{})
	balancers, balancersErr := cloudcontroller.Balances(ctx, client)
	if err := errors.Join(optionsErr, classesErr, balancersErr); err != nil {
		return smoke.Features{}, err
	}
	isDefault := func(class storagev1.StorageClass) bool {
		return class.Annotations[kube.DefaultClassAnnotation] == "true"
	}
	return smoke.Features{
		Policy: options.NetworkPolicy, Volumes: slices.ContainsFunc(classes.Items, isDefault), Ingress: options.Ingress,
		LoadBalancers: balancers, Pool: !balancers && strings.TrimSpace(options.Pool) != "",
	}, nil
}
