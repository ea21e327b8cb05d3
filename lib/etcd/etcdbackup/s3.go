package etcdbackup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"
	"github.com/minio/minio-go/v7/pkg/s3utils"
	"golang.org/x/net/http/httpproxy"

	"leadline/lib/base/options"
)

const (
	// listTimeout is short: a listing comes first, and finds a store that is down.
	listTimeout     = 3 * time.Second
	transferTimeout = 15 * time.Minute
)

// Location is a folder in an S3-compatible store.
type Location struct {
	// Host may have a port.
	Host string
	// Plain is HTTP without TLS.
	Plain          bool
	Bucket, Prefix string
	Region         string
}

// ParseLocation reads https://HOST/BUCKET/PREFIX, or s3://BUCKET/PREFIX for
// Amazon's own. Blank text gives the zero Location.
func ParseLocation(text string) (Location, error) {
	const longest = 1024
	if text = options.Trim(text); text == "" {
		return Location{}, nil
	}
	if !strings.Contains(text, "://") {
		text = "https://" + text
	}
	u, err := url.Parse(text)
	switch {
	// The text is not quoted, since it may hold a password.
	case err != nil || len(text) > longest || u.Hostname() == "" || u.RawQuery != "" || u.Fragment != "":
		return Location{}, errors.New("it is not of the form https://HOST/BUCKET/PREFIX")
	case u.User != nil:
		return Location{}, errors.New("credentials belong in the secret s3-credentials")
	case u.Scheme == "s3":
		u.Host, u.Path = "s3.amazonaws.com", u.Host+u.Path
	case u.Scheme != "https" && u.Scheme != "http":
		return Location{}, fmt.Errorf("%.20q is not https, http or s3", u.Scheme)
	}
	bucket, prefix, _ := strings.Cut(strings.TrimPrefix(path.Clean("/"+u.Path), "/"), "/")
	if s3utils.CheckValidBucketName(bucket) != nil {
		return Location{}, fmt.Errorf("%.40q is no bucket: write https://HOST/BUCKET/PREFIX", bucket)
	}
	return Location{Host: strings.ToLower(u.Host), Plain: u.Scheme == "http", Bucket: bucket, Prefix: prefix}, nil
}

// Bucket keeps snapshots at a Location.
type Bucket struct {
	client *minio.Client
	at     Location
}

// Open returns the folder at At, which all clusters share, without talking to the store yet.
func (r Remote) Open() (Bucket, error) {
	transport, err := minio.DefaultTransport(!r.At.Plain)
	if err != nil {
		return Bucket{}, err
	}
	choose := (&httpproxy.Config{HTTPProxy: r.Proxy.HTTP, HTTPSProxy: r.Proxy.HTTPS, NoProxy: r.Proxy.Exceptions}).ProxyFunc()
	transport.Proxy = func(request *http.Request) (*url.URL, error) { return choose(request.URL) }
	client, err := minio.New(r.At.Host, &minio.Options{
		Creds: credentials.NewStaticV4(r.AccessKey, r.SecretKey, ""), Secure: !r.At.Plain, Region: r.At.Region, Transport: transport, MaxRetries: 2,
	})
	return Bucket{client: client, at: r.At}, err
}

func (b Bucket) key(name string) string { return path.Join(b.at.Prefix, name) }

// URL names an object for people.
func (b Bucket) URL(name string) string { return "s3://" + path.Join(b.at.Bucket, b.key(name)) }

// Refused reports whether err is the store's own "no", which no retry changes.
func Refused(err error) bool {
	reply, ok := errors.AsType[minio.ErrorResponse](err)
	later := reply.StatusCode == http.StatusRequestTimeout || reply.StatusCode == http.StatusTooManyRequests
	return ok && !later && reply.StatusCode >= http.StatusMultipleChoices && reply.StatusCode < http.StatusInternalServerError
}

// List returns the snapshots here and in the folders below, oldest first.
func (b Bucket) List(ctx context.Context) ([]Entry, error) {
	ctx, cancel := context.WithTimeout(ctx, listTimeout)
	defer cancel()
	prefix := strings.TrimPrefix(b.at.Prefix+"/", "/")
	var entries []Entry
	for object := range b.client.ListObjectsIter(ctx, b.at.Bucket, minio.ListObjectsOptions{Prefix: prefix, Recursive: true}) {
		if object.Err != nil {
			return nil, b.failure(object.Err)
		}
		if entry, ours := parseName(path.Base(object.Key), object.Size); ours {
			entry.Name = strings.TrimPrefix(object.Key, prefix)
			entries = append(entries, entry)
		}
	}
	slices.SortStableFunc(entries, byAge)
	return entries, b.failure(ctx.Err())
}

// Put copies a snapshot to the bucket, under its file's name.
func (b Bucket) Put(ctx context.Context, file string) error {
	ctx, cancel := context.WithTimeout(ctx, transferTimeout)
	defer cancel()
	_, err := b.client.FPutObject(ctx, b.at.Bucket, b.key(filepath.Base(file)), file, minio.PutObjectOptions{SendContentMd5: true})
	return b.failure(err)
}

// Get copies the snapshot at a URL of this bucket to a folder, and verifies it.
func (b Bucket) Get(ctx context.Context, object string, into Folder) (Snapshot, error) {
	_, rest, _ := strings.Cut(object, "://")
	key, inside := strings.CutPrefix(rest, b.at.Bucket+"/")
	if !inside {
		return Snapshot{}, fmt.Errorf("%s is not in the bucket %s, which the option s3-url names", object, b.at.Bucket)
	}
	ctx, cancel := context.WithTimeout(ctx, transferTimeout)
	defer cancel()
	content, err := b.client.GetObject(ctx, b.at.Bucket, key, minio.GetObjectOptions{})
	if err != nil {
		return Snapshot{}, b.failure(err)
	}
	defer content.Close()
	info, err := content.Stat()
	if err != nil {
		return Snapshot{}, fmt.Errorf("cannot fetch %s: %w", object, b.failure(err))
	}
	// Under another name, so that it passes for none of this cluster's own.
	return into.receive("fetched-"+path.Base(key), info.Size+headroom, func(file *os.File) error {
		_, err := io.Copy(file, content)
		return b.failure(err)
	})
}

// Prune deletes scheduled snapshots as Folder.Prune does.
func (b Bucket) Prune(ctx context.Context, keep Retention, now time.Time) error {
	entries, err := b.List(ctx)
	ctx, cancel := context.WithTimeout(ctx, listTimeout)
	defer cancel()
	for _, entry := range keep.expired(entries, now) {
		err = cmp.Or(err, b.failure(b.client.RemoveObject(ctx, b.at.Bucket, b.key(entry.Name), minio.RemoveObjectOptions{})))
	}
	return err
}

func (b Bucket) failure(err error) error {
	if request, ok := errors.AsType[*url.Error](err); ok {
		err = request.Err
	}
	switch {
	case err == nil:
		return nil
	case errors.Is(err, context.DeadlineExceeded):
		return fmt.Errorf("no answer from %s", b.at.Host)
	default:
		return fmt.Errorf("%s: %w", b.at.Host, err)
	}
}
