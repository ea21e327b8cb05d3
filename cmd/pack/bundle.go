package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/juju/charm/v12"

	"leadline/lib/base/disk"
)

// checkBundles verifies each bundle in dir, alone and under each overlay in dir/overlays.
func checkBundles(dir string) error {
	bundles, err := yamlFiles(dir)
	if err != nil {
		return err
	}
	if len(bundles) == 0 {
		return fmt.Errorf("%s holds no bundle", dir)
	}
	overlays, err := yamlFiles(filepath.Join(dir, "overlays"))
	if err != nil {
		return err
	}
	var problems []error
	for _, bundle := range bundles {
		if err := checkBundle(bundle); err != nil {
			problems = append(problems, fmt.Errorf("%s: %w", bundle, err))
			continue
		}
		for _, overlay := range overlays {
			if err := checkBundle(bundle, overlay); err != nil {
				problems = append(problems, fmt.Errorf("%s over %s: %w", overlay, bundle, err))
			}
		}
	}
	return errors.Join(problems...)
}

func yamlFiles(dir string) ([]string, error) {
	names, err := fs.Glob(os.DirFS(dir), "*.yaml")
	for i, name := range names {
		names[i] = filepath.Join(dir, name)
	}
	return names, err
}

// checkBundle verifies a bundle, with the overlays that follow it, against its charm archives.
func checkBundle(paths ...string) error {
	bundle, err := readBundle(paths)
	if err != nil {
		return err
	}
	charms := map[string]charm.Charm{}
	for name, application := range bundle.Applications {
		packed, err := charm.ReadCharm(application.Charm)
		if err != nil {
			return fmt.Errorf("cannot read the charm of %s: %w", name, err)
		}
		charms[application.Charm] = packed
		if err := checkResources(filepath.Dir(paths[0]), application, packed.Meta()); err != nil {
			return fmt.Errorf("%s %w", name, err)
		}
	}
	err = bundle.VerifyWithCharms(nil, nil, nil, charms)
	if all, ok := errors.AsType[*charm.VerificationError](err); ok {
		return errors.Join(all.Errors...)
	}
	return err
}

func readBundle(paths []string) (*charm.BundleData, error) {
	var sources []charm.BundleDataSource
	for _, path := range paths {
		source, err := charm.LocalBundleDataSource(path)
		if err != nil {
			return nil, err
		}
		for _, part := range source.Parts() {
			// Juju only warns of a misspelt key, and then ignores it.
			if part.UnmarshallError != nil {
				return nil, part.UnmarshallError
			}
		}
		sources = append(sources, source)
	}
	return charm.ReadAndMergeBundleData(sources...)
}

// checkResources covers what the charm library leaves to the moment of deployment.
func checkResources(bundleDir string, application *charm.ApplicationSpec, meta *charm.Meta) error {
	for name, value := range application.Resources {
		declared, ok := meta.Resources[name]
		if !ok {
			return fmt.Errorf("has no resource named %q", name)
		}
		path, ok := value.(string)
		if extension := filepath.Ext(declared.Path); !ok || !strings.HasSuffix(path, extension) {
			return fmt.Errorf("needs a %s file for its %s, not %v", extension, name, value)
		}
		if !filepath.IsAbs(path) {
			path = filepath.Join(bundleDir, path)
		}
		if !disk.Exists(path) {
			return fmt.Errorf("takes its %s from %s, which does not exist", name, path)
		}
	}
	return nil
}
