// Package packed is how a charm carries its program: compressed, because Juju's
// controller unzips each charm and zips it again, at a cost for every byte.
package packed

import (
	"fmt"
	"os"

	"github.com/klauspost/compress/zstd"
)

// Program is its place in a charm.
const Program = "bin/leadline.zst"

// Pack returns a program as a charm holds it.
func Pack(program []byte) ([]byte, error) {
	encoder, err := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedBetterCompression))
	if err != nil {
		return nil, err
	}
	return encoder.EncodeAll(program, nil), nil
}

// Read returns the program that is packed in a file.
func Read(path string) ([]byte, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	program, err := zstd.DecodeTo(nil, data)
	if err != nil {
		return nil, fmt.Errorf("cannot unpack %s: %w", path, err)
	}
	return program, nil
}
