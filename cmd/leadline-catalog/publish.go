package main

import (
	"context"
	"fmt"
	"io"
	"reflect"
	"slices"
	"strings"

	"leadline/lib/agent/fetch"
	"leadline/lib/base/display"
	"leadline/lib/release/catalog"
)

// publish checks every file before it uploads any. Bounds holds the charm versions that they suit.
func publish(ctx context.Context, store fetch.Store, bounds catalog.Release, files []string, out io.Writer) error {
	var releases []catalog.Release
	paths := map[catalog.Archive]string{}
	for _, file := range files {
		archive, version, err := fetch.Describe(ctx, file)
		if err != nil {
			return fmt.Errorf("%s: %w", file, err)
		}
		if _, known := paths[archive]; known {
			continue // make leaves a link beside each payload.
		}
		paths[archive] = file
		component := catalog.ComponentOf(archive.Charm)
		i := slices.IndexFunc(releases, func(r catalog.Release) bool { return r.Component == component && r.Version == version })
		if i < 0 {
			i = len(releases)
			releases = append(releases, catalog.Release{Component: component, Version: version, Build: 1, MinCharm: bounds.MinCharm, MaxCharm: bounds.MaxCharm})
		}
		releases[i].Payloads = append(releases[i].Payloads, archive)
		if err := releases[i].Validate(); err != nil {
			return fmt.Errorf("%s: %w", file, err)
		}
	}
	return amend(ctx, store, out, func(c catalog.Catalog) (_ catalog.Catalog, err error) {
		for _, release := range releases {
			if c, err = c.With(release); err != nil {
				return c, err
			}
			for _, archive := range release.Payloads {
				fmt.Fprintf(out, "uploading %s (%d MB)\n", paths[archive], archive.Size/1e6)
				if err := store.Upload(ctx, archive, paths[archive]); err != nil {
					return c, fmt.Errorf("cannot upload %s: %w", paths[archive], err)
				}
			}
		}
		return c, nil
	})
}

// amend publishes the next edition, if change makes any difference.
func amend(ctx context.Context, store fetch.Store, out io.Writer, change func(catalog.Catalog) (catalog.Catalog, error)) error {
	current, err := store.Current(ctx)
	if err != nil {
		return err
	}
	next, err := change(current)
	if err != nil {
		return err
	}
	if reflect.DeepEqual(next, current) {
		fmt.Fprintln(out, "nothing has changed")
		return list(current, out)
	}
	next.Edition++
	if err := store.Publish(ctx, next); err != nil {
		return fmt.Errorf("cannot publish %s: %w", next.Edition, err)
	}
	return list(next, out)
}

func list(c catalog.Catalog, out io.Writer) error {
	if c.Edition == 0 {
		_, err := fmt.Fprintln(out, "no catalog has been published there")
		return err
	}
	releases := display.Table{{"COMPONENT", "RELEASE", "CHARMS", "PAYLOADS", "WITHDRAWN"}}
	for _, r := range c.Releases {
		charms := "any"
		if r.MinCharm != "" || r.MaxCharm != "" {
			charms = fmt.Sprintf("%s..%s", r.MinCharm, r.MaxCharm)
		}
		var payloads []string
		for _, a := range r.Payloads {
			payloads = append(payloads, strings.TrimPrefix(a.Charm, "leadline-")+"-"+a.Arch)
		}
		releases.Add(string(r.Component), r.String(), charms, strings.Join(payloads, " "), r.Withdrawn)
	}
	_, err := fmt.Fprintf(out, "catalog %s\n%s", c.Edition, &releases)
	return err
}
