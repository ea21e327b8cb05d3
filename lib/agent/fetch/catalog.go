package fetch

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"leadline/lib/base/reason"
	"leadline/lib/base/stored"
	"leadline/lib/release/catalog"
)

// In a registry an edition is an OCI manifest. The catalog is its configuration
// and the payloads are its layers, so that the registry keeps them.
const (
	catalogType types.MediaType = "application/vnd.leadline.catalog.v1+json"
	payloadType types.MediaType = "application/vnd.leadline.payload.v1.tar+zstd"
)

const (
	lookupTimeout = time.Minute
	maxPages      = 1000
	tagList       = "tags/list"
)

var nextPage = regexp.MustCompile(`<([^>]+)>;\s*rel="?next"?`)

// Latest returns the source's newest catalog. If a registry's newest tag is that
// of the known one, only the tags are read.
func (c Client) Latest(ctx context.Context, known catalog.Catalog) (catalog.Catalog, error) {
	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	s, err := c.open(ctx)
	if err != nil {
		return known, c.explain("the catalog", err)
	}
	if c.Source.IsURL() {
		data, _, err := s.read(ctx, "", nil)
		if err != nil {
			return known, c.explain("the catalog", err)
		}
		return catalog.Parse(data)
	}
	edition, err := s.newest(ctx)
	switch {
	case err != nil:
		return known, c.explain("the catalog", err)
	case edition == 0:
		return known, reason.Blocked(CodeAbsent, "%s has no tag of the form vN", c.Source).WithFix("publish a catalog")
	case edition == known.Edition:
		return known, nil
	}
	latest, err := s.edition(ctx, edition)
	return latest, c.explain("catalog "+edition.String(), err)
}

// newest follows the pages itself. The library's pager refuses an HTTPS link
// from a registry that has a private address.
func (s *session) newest(ctx context.Context) (catalog.Edition, error) {
	var newest catalog.Edition
	page := tagList
	for range maxPages {
		data, header, err := s.read(ctx, page, nil)
		if err != nil {
			return 0, err
		}
		var list struct {
			Tags []string `json:"tags"`
		}
		if err := json.Unmarshal(data, &list); err != nil {
			return 0, errors.New("its list of tags is malformed")
		}
		newest = max(newest, catalog.Newest(list.Tags))
		link := nextPage.FindStringSubmatch(header.Get("Link"))
		if link == nil {
			return newest, nil
		}
		next, err := s.base.JoinPath(tagList).Parse(link[1])
		if err != nil {
			return 0, errors.New("its list of tags has a malformed link")
		}
		// Behind a proxy a registry may link to a name and a scheme that only the proxy knows.
		page = next.RequestURI()
	}
	return 0, errors.New("its list of tags has no end")
}

func (s *session) edition(ctx context.Context, edition catalog.Edition) (catalog.Catalog, error) {
	data, _, err := s.read(ctx, "manifests/"+edition.String(), http.Header{"Accept": {string(types.OCIManifestSchema1)}})
	if err != nil {
		return catalog.Catalog{}, err
	}
	var manifest v1.Manifest
	if err := json.Unmarshal(data, &manifest); err != nil || manifest.Config.MediaType != catalogType {
		return catalog.Catalog{}, reason.Blocked(stored.CodeMalformed, "tag %s is not a Leadline catalog", edition).WithFix("correct the option catalog")
	}
	digest := manifest.Config.Digest
	if data, _, err = s.read(ctx, "blobs/"+digest.String(), nil); err != nil {
		return catalog.Catalog{}, err
	}
	if len(data) <= catalog.MaxSize && fmt.Sprintf("%x", sha256.Sum256(data)) != digest.Hex {
		return catalog.Catalog{}, errors.New("it does not match its digest")
	}
	parsed, err := catalog.Parse(data)
	// The tag counts, so that an old edition can be brought back under a new one.
	parsed.Edition = edition
	return parsed, err
}
