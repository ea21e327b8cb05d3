// Command pack makes what Leadline ships: charm archives and payloads. It also
// provides the third-party programs in them and in the lab, which it builds
// once and keeps in the user's cache folder.
//
// The Makefile runs it from the top of the repository, after compiling
// Leadline's own programs.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"syscall"
	"time"
)

const usage = `usage: pack COMMAND [FLAGS] ARGUMENT

  charm NAME       archive charms/NAME with its programs
  payload NAME     pack the payload of the master, worker or etcd charm
  image NAME       save the program of pins/NAME as a container image
  example FILE     save the program in FILE as the image of examples/hello
  dist DIR         archive a release: the charms in DIR, payloads, bundles, the plugin and the manual
  bundles DIR      check the bundles in DIR against the charms that they name
  reference FILE   write the manual of the charms in charms/ to FILE
  tools DIR        link Juju, kubectl and MongoDB into DIR
  kubectl DIR      link kubectl alone into DIR
  conformance DIR  link Kubernetes' own tests into DIR
  audit FILE       look for known flaws in what is shipped; FILE says where some of them lie
  linter DIR       link golangci-lint into DIR
  kube-router DIR  link the scenarios' third-party CNI into DIR
  s3-store DIR     link SeaweedFS into DIR

Flags:
`

// commandTimeout allows for the slowest step, a cold build of Juju on a busy machine.
const commandTimeout = 2 * time.Hour

// options are the command line's flags.
type options struct {
	arch              string
	out               string
	programs          string
	payloads          string
	version           string
	kubernetesVersion string
	kubernetesDir     string
	lean              bool
}

func main() {
	log.SetFlags(0)
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM)
	err := run(ctx, os.Args[1:])
	stop()
	if err != nil {
		log.Fatalf("pack: %v", err)
	}
}

func run(ctx context.Context, args []string) error {
	var o options
	flags := flag.NewFlagSet("pack", flag.ExitOnError)
	flags.StringVar(&o.arch, "arch", runtime.GOARCH, "`architecture` to pack for: amd64 or arm64")
	flags.StringVar(&o.out, "out", "", "`file` to write")
	flags.StringVar(&o.programs, "programs", "", "`folder` of Leadline's compiled programs, laid out like their packages")
	flags.StringVar(&o.payloads, "payloads", "", "`folder` of the payloads that go in a release")
	flags.StringVar(&o.version, "version", "", "the charm's `version`")
	flags.StringVar(&o.kubernetesVersion, "kubernetes-version", "", "`version` or series of Kubernetes")
	flags.StringVar(&o.kubernetesDir, "kubernetes-dir", "", "`folder` of Kubernetes programs to take instead")
	flags.BoolVar(&o.lean, "lean", false, "leave MetalLB, Traefik, Helm and crictl out of the payload")
	flags.Usage = func() {
		fmt.Fprint(flags.Output(), usage)
		flags.PrintDefaults()
	}
	if len(args) == 0 || flags.Parse(args[1:]) != nil || flags.NArg() != 1 {
		flags.Usage()
		return errors.New("expected a command and one argument")
	}
	arch, err := parseArch(o.arch)
	if err != nil {
		return err
	}
	switch command, argument := args[0], flags.Arg(0); command {
	case "charm":
		return packCharm(ctx, charmSpec{name: argument, source: "charms/" + argument, programs: o.programs, version: o.version, arch: arch}, o.out)
	case "payload":
		return packPayload(ctx, argument, arch, o)
	case "image":
		return packImage(ctx, argument, arch, o.out)
	case "example":
		return packExample(argument, arch, o.out)
	case "dist":
		return release{source: ".", charms: argument, payloads: o.payloads, programs: o.programs, version: o.version, arch: arch}.pack(ctx, o.out)
	case "bundles":
		return checkBundles(argument)
	case "reference":
		return writeReference("charms", argument)
	case "tools":
		return linkTools(ctx, argument, arch, o.kubernetesVersion)
	case "kubectl":
		return linkKubectl(ctx, argument, arch, o.kubernetesVersion)
	case "conformance":
		return linkConformance(ctx, argument, arch, o.kubernetesVersion)
	case "audit":
		return audit(ctx, argument, arch, o)
	case "linter":
		return linkPin(ctx, argument, arch, "golangci-lint")
	case "kube-router":
		return linkPin(ctx, argument, arch, command)
	case "s3-store":
		return linkConda(ctx, argument, arch, "seaweedfs", seaweedVersion, "weed")
	default:
		flags.Usage()
		return fmt.Errorf("unknown command %q", command)
	}
}

// execute runs a program with extra environment variables. Its errors reach the terminal.
func execute(ctx context.Context, stdout io.Writer, env []string, name string, args ...string) error {
	ctx, cancel := context.WithTimeout(ctx, commandTimeout)
	defer cancel()
	cmd := exec.CommandContext(ctx, name, args...)
	cmd.Env = append(os.Environ(), env...)
	cmd.Stdout, cmd.Stderr = stdout, os.Stderr
	if err := cmd.Run(); err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	return nil
}
