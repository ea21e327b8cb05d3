package payload

import (
	"archive/tar"
	"bufio"
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"

	"github.com/klauspost/compress/zstd"

	"leadline/lib/base/disk"
	"leadline/lib/base/reason"
	"leadline/lib/base/stored"
)

const (
	zstdMagic = "\x28\xb5\x2f\xfd"
	// maxWindow bounds the decoder's memory. It is what `zstd --long` uses.
	maxWindow = 128 << 20
	// maxPadding is far more than any tar writes after its last entry.
	maxPadding = 1 << 20
	bufferSize = 1 << 20
	tarBlock   = 512
)

// Verify reads a whole archive and checks every sum, without unpacking it. The
// result has no Dir.
func Verify(ctx context.Context, archive io.Reader) (*Payload, error) {
	r, err := newReader(archive)
	if err != nil {
		return nil, err
	}
	defer r.decoder.Close()
	return &Payload{ID: sum(r.encoded), Manifest: r.manifest}, r.each(ctx, func(_ File, from io.Reader) error {
		_, err := io.Copy(io.Discard, from)
		return err
	})
}

// reader goes through an archive once, from its manifest to its end.
type reader struct {
	decoder *zstd.Decoder
	plain   *bufio.Reader
	entries *tar.Reader
	// encoded is the manifest as the archive has it.
	encoded  []byte
	manifest Manifest
}

// newReader reads as far as the manifest. The caller closes the result's decoder.
func newReader(archive io.Reader) (*reader, error) {
	buffered := bufio.NewReaderSize(archive, bufferSize)
	if err := sniff(buffered); err != nil {
		return nil, err
	}
	decoder, err := zstd.NewReader(buffered, zstd.WithDecoderMaxWindow(maxWindow), zstd.WithDecoderLowmem(false))
	if err != nil {
		return nil, err
	}
	r := &reader{decoder: decoder, plain: bufio.NewReader(decoder)}
	r.entries = tar.NewReader(r.plain)
	if err := r.readManifest(); err != nil {
		decoder.Close()
		return nil, err
	}
	return r, nil
}

// sniff names the files that get attached by mistake.
func sniff(archive *bufio.Reader) error {
	head, err := archive.Peek(512)
	if err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	text := bytes.ToLower(head)
	switch {
	case len(head) == 0:
		return refuse(CodeEmpty, "payload is empty")
	case bytes.HasPrefix(head, []byte(zstdMagic)):
		return nil
	case bytes.HasPrefix([]byte(zstdMagic), head):
		return damaged(io.ErrUnexpectedEOF)
	case bytes.Contains(text, []byte("<html")), bytes.Contains(text, []byte("<!doctype html")):
		return refuse(CodeHTML, "payload is an HTML page").WithDetail("it begins %.200q", head)
	}
	return invalid("it is not compressed with zstd: it begins %.40q", head)
}

func (r *reader) readManifest() error {
	// To tar, a whole file that is shorter than a header looks like one cut short.
	_, short := r.plain.Peek(tarBlock)
	if short != nil && !errors.Is(short, io.EOF) {
		return damaged(short)
	}
	header, err := r.entries.Next()
	switch {
	case short != nil, errors.Is(err, io.EOF), errors.Is(err, tar.ErrHeader):
		return invalid("it holds no tar archive")
	case err != nil:
		return damaged(err)
	case header.Name != ManifestName:
		return invalid("its first entry is %q, not %s", header.Name, ManifestName)
	case header.Size > MaxManifestSize:
		return refuse(CodeTooLarge, "payload's manifest is larger than %d MiB", MaxManifestSize>>20)
	}
	if r.encoded, err = io.ReadAll(r.entries); err != nil {
		return damaged(err)
	}
	r.manifest, err = stored.Decode[Manifest]("payload", r.encoded)
	switch why := reason.Of(err); {
	case why != nil && why.Code == stored.CodeMalformed:
		return invalid("%s is malformed: %s", ManifestName, why.Detail)
	case why != nil:
		return why
	case !r.manifest.fits(MaxSize):
		return refuse(CodeTooLarge, "payload is larger than %d GiB unpacked", MaxSize>>30)
	}
	return nil
}

// each has take read the manifest's files, and nothing else, and checks their sums.
func (r *reader) each(ctx context.Context, take func(File, io.Reader) error) error {
	awaited := make(map[string]File, len(r.manifest.Files))
	for _, file := range r.manifest.Files {
		awaited[file.Path] = file
	}
	for len(awaited) > 0 {
		header, err := r.entries.Next()
		if err != nil {
			return damaged(err)
		}
		file, ok := awaited[header.Name]
		if !ok || header.Typeflag != tar.TypeReg {
			return invalid("entry %q is not a regular file that the manifest lists", header.Name)
		}
		if header.Size != file.Size {
			return badSum(file)
		}
		digest := sha256.New()
		if err := take(file, io.TeeReader(content{ctx, r.entries}, digest)); err != nil {
			return err
		}
		if hex.EncodeToString(digest.Sum(nil)) != file.SHA256 {
			return badSum(file)
		}
		delete(awaited, file.Path)
	}
	return r.expectEnd()
}

// expectEnd reads what is left, so that zstd checks its own sum too.
func (r *reader) expectEnd() error {
	header, err := r.entries.Next()
	if err == nil {
		return invalid("entry %q is not in the manifest", header.Name)
	}
	if !errors.Is(err, io.EOF) {
		return damaged(err)
	}
	switch _, err := io.CopyN(io.Discard, r.plain, maxPadding); {
	case err == nil:
		return invalid("data follows the last entry")
	case !errors.Is(err, io.EOF):
		return damaged(err)
	}
	return nil
}

func extractFile(root *os.Root, file File, from io.Reader, buffer []byte) error {
	if err := root.MkdirAll(path.Dir(file.Path), disk.Executable); err != nil {
		return err
	}
	out, err := root.OpenFile(file.Path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, file.Mode)
	if err != nil {
		return err
	}
	// The wrapper hides the file's ReadFrom, which would copy in small pieces.
	_, err = io.CopyBuffer(struct{ io.Writer }{out}, from, buffer)
	startWriteback(out)
	return errors.Join(err, out.Chmod(file.Mode), out.Close())
}

// content is an entry's bytes. It tells a damaged archive from a failed
// write, which io.Copy alone would not.
type content struct {
	ctx   context.Context
	entry io.Reader
}

func (c content) Read(p []byte) (int, error) {
	if err := c.ctx.Err(); err != nil {
		return 0, err
	}
	n, err := c.entry.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		err = damaged(err)
	}
	return n, err
}

// damaged explains an error from reading the compressed stream.
func damaged(err error) error {
	if _, fromDisk := errors.AsType[*fs.PathError](err); fromDisk {
		return err
	}
	switch {
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		return refuse(CodeCutShort, "payload is cut short")
	case errors.Is(err, zstd.ErrWindowSizeExceeded):
		return refuse(CodeTooLarge, "payload's zstd window is larger than %d MiB", maxWindow>>20)
	}
	return refuse(CodeBadSum, "payload is damaged").WithDetail("%v", err)
}

func badSum(file File) error {
	return refuse(CodeBadSum, "payload has a bad sum for %s", path.Base(file.Path)).
		WithDetail("%s should be %d bytes with SHA-256 %s", file.Path, file.Size, file.SHA256)
}
