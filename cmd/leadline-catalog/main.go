// Command leadline-catalog publishes an operator's own catalog of releases, with their payloads.
package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"leadline/lib/agent/fetch"
	"leadline/lib/base/reason"
	"leadline/lib/juju"
	"leadline/lib/release/catalog"
	"leadline/lib/release/registry"
)

const usage = `usage: leadline-catalog COMMAND [FLAGS] CATALOG [ARGUMENT...]

  publish CATALOG PAYLOAD...        add the payloads' releases
  withdraw CATALOG RELEASE REASON   keep a release, such as 1.34.3 or 1.34.3+2, from being chosen
  list CATALOG                      show the releases

CATALOG is an OCI repository, HOST/NAME, or a folder for a web server, ./PATH or /PATH.
A registry's login is taken from LEADLINE_USERNAME and LEADLINE_PASSWORD.

Flags:
`

// timeout allows for several payloads over a slow link.
const timeout = 2 * time.Hour

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM)
	err := run(ctx, os.Args[1:], os.Getenv, os.Stdout)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "leadline-catalog:", inOwnTerms(err))
		os.Exit(1)
	}
}

func run(ctx context.Context, args []string, getenv func(string) string, out io.Writer) error {
	flags := flag.NewFlagSet("leadline-catalog", flag.ExitOnError)
	caFile := flags.String("ca-cert", "", "`file` of the registry's CA, if this machine does not trust it")
	minCharm := flags.String("min-charm", "", "oldest charm `version` that may use the payloads")
	maxCharm := flags.String("max-charm", "", "newest charm `version` that may use the payloads")
	flags.Usage = func() {
		fmt.Fprint(flags.Output(), usage)
		flags.PrintDefaults()
	}
	if len(args) == 0 || flags.Parse(args[1:]) != nil || flags.NArg() == 0 {
		flags.Usage()
		return errors.New("expected a command and a catalog")
	}
	store, err := openStore(flags.Arg(0), *caFile, getenv)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	switch command, rest := args[0], flags.Args()[1:]; {
	case command == "publish" && len(rest) > 0:
		bounds := catalog.Release{MinCharm: catalog.Version(strings.TrimPrefix(*minCharm, "v")), MaxCharm: catalog.Version(strings.TrimPrefix(*maxCharm, "v"))}
		return publish(ctx, store, bounds, rest, out)
	case command == "withdraw" && len(rest) > 1:
		return amend(ctx, store, out, func(c catalog.Catalog) (catalog.Catalog, error) {
			return c.Without(rest[0], strings.Join(rest[1:], " "))
		})
	case command == "list" && len(rest) == 0:
		current, err := store.Current(ctx)
		if err != nil {
			return err
		}
		return list(current, out)
	default:
		flags.Usage()
		return fmt.Errorf("no command %q takes these arguments", command)
	}
}

func openStore(place, caFile string, getenv func(string) string) (fetch.Store, error) {
	if filepath.IsAbs(place) || strings.HasPrefix(place, ".") {
		return fetch.Folder(place), nil
	}
	source, err := catalog.ParseSource(place)
	if err != nil {
		return nil, fmt.Errorf("%w; a folder begins with ./ or /", err)
	}
	if source.IsURL() {
		return nil, errors.New("a URL cannot be written to: give the folder that the web server serves")
	}
	var ca []byte
	if caFile != "" {
		if ca, err = os.ReadFile(caFile); err != nil {
			return nil, err
		}
	}
	login, err := registry.NewLogin(getenv("LEADLINE_USERNAME"), getenv("LEADLINE_PASSWORD"), string(ca))
	proxy := juju.Proxy{HTTPS: cmp.Or(getenv("HTTPS_PROXY"), getenv("https_proxy")), Exceptions: cmp.Or(getenv("NO_PROXY"), getenv("no_proxy"))}
	return fetch.Client{Source: source, Login: login, Proxy: proxy}, err
}

// inOwnTerms replaces the fixes that are meant for a unit's status.
func inOwnTerms(err error) error {
	switch cause := reason.Of(err); cause.Code {
	case fetch.CodeDenied:
		return cause.WithFix("set LEADLINE_USERNAME and LEADLINE_PASSWORD")
	case fetch.CodeUntrusted:
		return cause.WithFix("it needs HTTPS, and -ca-cert for a CA of its own")
	}
	return err
}
