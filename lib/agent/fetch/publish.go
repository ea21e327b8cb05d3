package fetch

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"os"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/partial"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"leadline/lib/base/reason"
	"leadline/lib/base/stored"
	"leadline/lib/release/catalog"
	"leadline/lib/release/payload"
)

// Store is where catalogs are published: a Client of a registry, or a Folder.
type Store interface {
	// Current returns the newest catalog, and the zero Catalog if there is none yet.
	Current(context.Context) (catalog.Catalog, error)
	// Upload stores the archive that is in a file.
	Upload(ctx context.Context, archive catalog.Archive, file string) error
	// Publish stores an edition whose archives are all there.
	Publish(context.Context, catalog.Catalog) error
}

// Describe verifies the payload in a file, and returns its entry in a catalog and the version that it holds.
func Describe(ctx context.Context, path string) (catalog.Archive, catalog.Version, error) {
	file, err := os.Open(path)
	if err != nil {
		return catalog.Archive{}, "", err
	}
	defer file.Close()
	p, err := payload.Verify(ctx, file)
	if err != nil {
		return catalog.Archive{}, "", err
	}
	sum, size, err := v1.SHA256(io.NewSectionReader(file, 0, math.MaxInt64))
	return catalog.Archive{Charm: p.Charm, Arch: p.Arch, ID: p.ID, SHA256: sum.Hex, Size: size}, catalog.VersionOf(p.Manifest), err
}

// Current implements Store.
func (c Client) Current(ctx context.Context) (catalog.Catalog, error) {
	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	s, err := c.open(ctx)
	if err != nil {
		return catalog.Catalog{}, c.explain("the catalog", err)
	}
	edition, err := s.newest(ctx)
	if err = c.explain("the catalog", err); edition == 0 {
		if err != nil && reason.Of(err).Code == CodeAbsent {
			err = nil
		}
		return catalog.Catalog{}, err
	}
	current, err := s.edition(ctx, edition)
	return current, c.explain("catalog "+edition.String(), err)
}

func (c Client) remote(ctx context.Context) []remote.Option {
	return []remote.Option{remote.WithContext(ctx), remote.WithAuth(c.authenticator()), remote.WithTransport(c.transport())}
}

// Upload implements Store. An archive that the registry has is not sent again.
func (c Client) Upload(ctx context.Context, archive catalog.Archive, file string) error {
	layer, err := partial.CompressedToLayer(blob{archive, file})
	if err != nil {
		return err
	}
	return c.upload(ctx, layer)
}

func (c Client) upload(ctx context.Context, layer v1.Layer) error {
	repository, err := name.NewRepository(string(c.Source))
	if err != nil {
		return err
	}
	return remote.WriteLayer(repository, layer, c.remote(ctx)...)
}

// Publish implements Store.
func (c Client) Publish(ctx context.Context, edition catalog.Catalog) error {
	data, err := stored.Encode(edition)
	if err != nil {
		return err
	}
	config := static.NewLayer(data, catalogType)
	if err := c.upload(ctx, config); err != nil {
		return err
	}
	described, err := partial.Descriptor(config)
	if err != nil {
		return err
	}
	manifest := v1.Manifest{SchemaVersion: 2, MediaType: types.OCIManifestSchema1, Config: *described, Layers: []v1.Descriptor{}}
	for _, archive := range edition.Archives() {
		manifest.Layers = append(manifest.Layers, v1.Descriptor{MediaType: payloadType, Size: archive.Size, Digest: digestOf(archive)})
	}
	tag, err := name.NewTag(fmt.Sprintf("%s:%s", c.Source, edition.Edition))
	if err != nil {
		return err
	}
	// A registry cannot refuse to move a tag, so look once more for another publisher.
	if current, err := c.Current(ctx); err != nil || current.Edition >= edition.Edition {
		return errors.Join(fmt.Errorf("cannot be sure that %s is free: run the command again", edition.Edition), err)
	}
	return remote.Put(tag, taggable{manifest}, c.remote(ctx)...)
}

func digestOf(archive catalog.Archive) v1.Hash {
	return v1.Hash{Algorithm: "sha256", Hex: archive.SHA256}
}

// blob is a file as a layer, sent as it is.
type blob struct {
	archive catalog.Archive
	file    string
}

func (b blob) Digest() (v1.Hash, error)           { return digestOf(b.archive), nil }
func (b blob) Size() (int64, error)               { return b.archive.Size, nil }
func (blob) MediaType() (types.MediaType, error)  { return payloadType, nil }
func (b blob) Compressed() (io.ReadCloser, error) { return os.Open(b.file) }

type taggable struct{ manifest v1.Manifest }

func (t taggable) RawManifest() ([]byte, error)        { return json.Marshal(t.manifest) }
func (t taggable) MediaType() (types.MediaType, error) { return t.manifest.MediaType, nil }
