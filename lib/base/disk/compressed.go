package disk

import (
	"fmt"
	"os"

	"github.com/klauspost/compress/zstd"
)

// Compress returns data as ReadCompressed expects it in a file.
func Compress(data []byte) ([]byte, error) {
	encoder, err := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedBetterCompression))
	if err != nil {
		return nil, err
	}
	return encoder.EncodeAll(data, nil), nil
}

// Decompress undoes Compress.
func Decompress(data []byte) ([]byte, error) { return zstd.DecodeTo(nil, data) }

// ReadCompressed returns what a Zstandard file holds.
func ReadCompressed(path string) ([]byte, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	content, err := Decompress(data)
	if err != nil {
		return nil, fmt.Errorf("cannot unpack %s: %w", path, err)
	}
	return content, nil
}
