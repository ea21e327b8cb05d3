package payload

import (
	"archive/tar"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"io"
	"slices"
)

// Verify reads a whole archive and checks every sum, without unpacking it. The
// result has no Dir.
func Verify(ctx context.Context, archive io.Reader) (*Payload, error) {
	r, err := newReader(archive)
	if err != nil {
		return nil, err
	}
	defer r.close()
	for awaited := slices.Clone(r.manifest.Files); len(awaited) > 0; {
		header, err := r.entries.Next()
		if err != nil {
			return nil, damaged(err)
		}
		i := slices.IndexFunc(awaited, func(f File) bool { return f.Path == header.Name })
		if i < 0 || header.Typeflag != tar.TypeReg {
			return nil, invalid("entry %q is not a regular file that the manifest lists", header.Name)
		}
		digest := sha256.New()
		size, err := io.Copy(digest, content{ctx, r.entries})
		if err != nil {
			return nil, err
		}
		if size != awaited[i].Size || hex.EncodeToString(digest.Sum(nil)) != awaited[i].SHA256 {
			return nil, badSum(awaited[i])
		}
		awaited = slices.Delete(awaited, i, i+1)
	}
	return &Payload{ID: sum(r.encoded), Manifest: r.manifest}, r.expectEnd()
}
