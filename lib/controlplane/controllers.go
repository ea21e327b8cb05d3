package controlplane

import (
	"strconv"

	"leadline/lib/base/options"
	"leadline/lib/kube"
	"leadline/lib/machine/supervisor"
)

// The controllers serve only their health and metrics, on loopback.
const (
	ControllerManagerPort = 10257
	SchedulerPort         = 10259
)

// ControllerManager describes kube-controller-manager.
func (p Plane) ControllerManager() supervisor.Service {
	paths, id := p.Unit.Paths, p.Keys.Identity
	service := p.controller(ControllerManager, ControllerManagerPort, "controller-manager-extra-args", p.Settings.controllerArgs)
	maskFlag := "node-cidr-mask-size"
	if id.DualStack() {
		service.Args = append(service.Args, args(maskFlag+"-ipv6", strconv.Itoa(id.NodeMask6()))...)
		maskFlag += "-ipv4"
	}
	service.Args = append(service.Args, args(
		"cluster-name", id.Name,
		"allocate-node-cidrs", "true",
		"cluster-cidr", id.PodRanges().String(),
		maskFlag, strconv.Itoa(id.NodeMask),
		"service-cluster-ip-range", id.ServiceRanges().String(),
		"root-ca-file", paths.Cert(clusterCA),
		"cluster-signing-cert-file", paths.Cert(signingCA),
		"cluster-signing-key-file", paths.Key(clusterCA),
		"service-account-private-key-file", paths.Key(serviceAccount),
		"use-service-account-credentials", "true",
		// Each controller asks for its own token before any starts; the default rate makes that take seconds.
		"kube-api-qps", "100",
		"kube-api-burst", "200",
	)...)
	return service
}

// Scheduler describes kube-scheduler.
func (p Plane) Scheduler() supervisor.Service {
	return p.controller(Scheduler, SchedulerPort, "scheduler-extra-args", p.Settings.schedulerArgs)
}

func (p Plane) controller(name string, port int, option string, extra options.Args) supervisor.Service {
	files, kubeconfig := p.files(name), kube.KubeconfigFile(p.Unit.Paths, name)
	service := p.Unit.Service(p.Payload, name)
	service.Args = args(
		"kubeconfig", kubeconfig,
		"authentication-kubeconfig", kubeconfig,
		"authorization-kubeconfig", kubeconfig,
		"bind-address", loopback,
		"secure-port", strconv.Itoa(port),
		"tls-cert-file", files.Cert,
		"tls-private-key-file", files.Key,
		"profiling", "false",
	)
	service.Inputs, service.Steps.Cluster = []string{files.Cert}, p.Keys.Rotations.Step
	service.Overrides = []supervisor.Override{{Option: option, Args: extra}}
	service.Health = p.health(port, "/healthz")
	return service
}
