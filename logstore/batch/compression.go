package batch

import (
	"fmt"
	"slices"
)

// Compression is a codec, numbered as in a batch's attributes.
type Compression int8

// The codecs.
const (
	None Compression = iota
	Gzip
	Snappy
	LZ4
	Zstd
)

func compressionNames() []string { return []string{"none", "gzip", "snappy", "lz4", "zstd"} }

// String is Kafka's name for the codec.
func (c Compression) String() string {
	if c < None || c > Zstd {
		return fmt.Sprintf("codec %d", int8(c))
	}
	return compressionNames()[c]
}

// ParseCompression reads a topic's compression.type. It reports false for
// "producer", which names no codec.
func ParseCompression(name string) (Compression, bool) {
	i := slices.Index(compressionNames(), name)
	return Compression(max(i, 0)), i >= 0 || name == "uncompressed"
}
