package disk

import (
	"encoding/binary"
	"fmt"
	"io"
	"os"

	"github.com/klauspost/compress/zstd"
)

// Compress returns data as ReadCompressed expects it in a file.
func Compress(data []byte) ([]byte, error) {
	encoder, err := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedBetterCompression), zstd.WithEncoderCRC(true))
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

// CompressedSum returns the size of a file that Compress made, and the checksum of its content with which it ends. It reads nothing else.
func CompressedSum(path string) (size int64, sum uint32, err error) {
	file, err := os.Open(path)
	if err != nil {
		return 0, 0, err
	}
	defer file.Close()
	const length = 4
	if size, err = file.Seek(-length, io.SeekEnd); err == nil {
		err = binary.Read(file, binary.LittleEndian, &sum)
	}
	return size + length, sum, err
}
