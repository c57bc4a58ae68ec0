package keystore

import (
	"bytes"
	"cmp"
	"crypto"
	"crypto/hmac"
	_ "crypto/md5" //nolint:gosec // it registers the hash, for old keys
	"crypto/pbkdf2"
	_ "crypto/sha1" //nolint:gosec // likewise
	_ "crypto/sha256"
	_ "crypto/sha512"
	"crypto/x509/pkix"
	"encoding/asn1"
	"errors"
	"fmt"
	"slices"

	"golang.org/x/crypto/scrypt"
	"golang.org/x/text/encoding/unicode"
)

// This file turns passwords into keys, by RFC 7292 and RFC 8018.

// maxIterations is Java's limit.
const maxIterations = 5_000_000

// maxScryptCost, which is 128 MiB, bounds N*R*P. OpenSSL writes an eighth of it.
const maxScryptCost = 1 << 20

const (
	oidPBKDF2 = "1.2.840.113549.1.5.12"
	oidPBMAC1 = "1.2.840.113549.1.5.14"
	oidScrypt = "1.3.6.1.4.1.11591.4.11"
)

// hashes has each hash under its own identifier and its HMAC's. SHA-1 is the default.
var hashes = map[string]crypto.Hash{
	"": crypto.SHA1, "1.3.14.3.2.26": crypto.SHA1, "1.2.840.113549.2.7": crypto.SHA1,
	"2.16.840.1.101.3.4.2.4": crypto.SHA224, "1.2.840.113549.2.8": crypto.SHA224,
	"2.16.840.1.101.3.4.2.1": crypto.SHA256, "1.2.840.113549.2.9": crypto.SHA256,
	"2.16.840.1.101.3.4.2.2": crypto.SHA384, "1.2.840.113549.2.10": crypto.SHA384,
	"2.16.840.1.101.3.4.2.3": crypto.SHA512, "1.2.840.113549.2.11": crypto.SHA512,
	"2.16.840.1.101.3.4.2.5": crypto.SHA512_224, "1.2.840.113549.2.12": crypto.SHA512_224,
	"2.16.840.1.101.3.4.2.6": crypto.SHA512_256, "1.2.840.113549.2.13": crypto.SHA512_256,
}

var (
	errPassword  = errors.New("the password is wrong, or the file is damaged")
	errAlgorithm = errors.New("it is protected by an algorithm that Zurau lacks,")
	errCost      = errors.New("its password is hashed at a cost past the limit")
)

func hashOf(id pkix.AlgorithmIdentifier) (crypto.Hash, error) {
	if h, ok := hashes[id.Algorithm.String()]; ok {
		return h, nil
	}
	return 0, fmt.Errorf("%w %s", errAlgorithm, id.Algorithm)
}

// stretch is the parameters of every way to derive a key but scrypt. The last two are PBKDF2's.
type stretch struct {
	Salt       []byte
	Iterations int
	KeyLength  int                      `asn1:"optional"`
	Hash       pkix.AlgorithmIdentifier `asn1:"optional"`
}

func stretchOf(id pkix.AlgorithmIdentifier) (s stretch, err error) {
	if _, err = asn1.Unmarshal(id.Parameters.FullBytes, &s); s.Iterations > maxIterations || s.KeyLength > 64 {
		return s, errCost
	}
	return s, err
}

// What a key is derived for, in RFC 7292.
const (
	forKey byte = iota + 1
	forIV
	forMAC
)

// pkcs12 derives size bytes from one of a password's spellings.
func (s stretch) pkcs12(hash crypto.Hash, password []byte, purpose byte, size int) (key []byte) {
	h := hash.New()
	block := h.BlockSize()
	fill := func(b []byte) []byte { // repeats b up to whole blocks
		n := (len(b) + block - 1) / block * block
		return bytes.Repeat(b, n/max(len(b), 1)+1)[:n]
	}
	input := slices.Concat(fill(s.Salt), fill(password))
	for len(key) < size {
		sum := s.rehash(hash, slices.Concat(fill([]byte{purpose}), input))
		key = append(key, sum...)
		addend := fill(sum)
		for number := range slices.Chunk(input, block) {
			for i, carry := block-1, 1; i >= 0; i-- {
				carry += int(number[i]) + int(addend[i])
				number[i], carry = byte(carry), carry>>8
			}
		}
	}
	return key[:size]
}

// rehash hashes data, and then the result, Iterations times in all.
func (s stretch) rehash(hash crypto.Hash, data []byte) []byte {
	h := hash.New()
	for range max(s.Iterations, 1) {
		h.Reset()
		h.Write(data)
		data = h.Sum(data[:0])
	}
	return data
}

// spellings are a password as RFC 7292 hashes it. Programs disagree on the empty one.
func spellings(password string) [][]byte {
	wide, _ := unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM).NewEncoder().Bytes([]byte(password + "\x00")) // all text encodes
	if password == "" {
		return [][]byte{wide, nil}
	}
	return [][]byte{wide}
}

// scheme is the parameters of PBES2 and PBMAC1.
type scheme struct{ Derivation, Use pkix.AlgorithmIdentifier }

// key derives size bytes, or for 0 as many as the scheme says.
func (s scheme) key(password string, size int) ([]byte, error) {
	switch s.Derivation.Algorithm.String() {
	case oidPBKDF2:
		params, err := stretchOf(s.Derivation)
		hash, hashErr := hashOf(params.Hash)
		if err := cmp.Or(err, hashErr); err != nil {
			return nil, err
		}
		return pbkdf2.Key(hash.New, password, params.Salt, params.Iterations, cmp.Or(size, params.KeyLength))
	case oidScrypt:
		if size == 0 { // a MAC's key is never derived by it
			break
		}
		var params struct {
			Salt    []byte
			N, R, P int
		}
		if _, err := asn1.Unmarshal(s.Derivation.Parameters.FullBytes, &params); err != nil {
			return nil, err
		} else if min(params.N, params.R, params.P) < 1 || float64(params.N)*float64(params.R)*float64(params.P) > maxScryptCost {
			return nil, errCost
		}
		return scrypt.Key([]byte(password), params.Salt, params.N, params.R, params.P, size)
	}
	return nil, fmt.Errorf("%w %s", errAlgorithm, s.Derivation.Algorithm)
}

type macData struct {
	Digest struct {
		Algorithm pkix.AlgorithmIdentifier
		Value     []byte
	}
	Salt       []byte
	Iterations int `asn1:"optional,default:1"`
}

// verify passes a store that has no MAC, as Java does.
func (m macData) verify(message []byte, password string) error {
	if m.Digest.Algorithm.Algorithm == nil {
		return nil
	}
	hash, keys, err := m.keys(password)
	for _, key := range keys {
		mac := hmac.New(hash.New, key)
		mac.Write(message)
		if hmac.Equal(mac.Sum(nil), m.Digest.Value) {
			return nil
		}
	}
	return cmp.Or(err, errPassword)
}

func (m macData) keys(password string) (hash crypto.Hash, keys [][]byte, err error) {
	if m.Digest.Algorithm.Algorithm.String() == oidPBMAC1 {
		var s scheme
		_, err := asn1.Unmarshal(m.Digest.Algorithm.Parameters.FullBytes, &s)
		hash, hashErr := hashOf(s.Use)
		key, keyErr := s.key(password, 0)
		if err := cmp.Or(err, hashErr, keyErr); err != nil || len(key) < 20 { // a short key could be guessed
			return 0, nil, err
		}
		return hash, [][]byte{key}, nil
	}
	if hash, err = hashOf(m.Digest.Algorithm); err != nil || m.Iterations > maxIterations {
		return 0, nil, cmp.Or(err, errCost)
	}
	for _, spelling := range spellings(password) {
		keys = append(keys, stretch{Salt: m.Salt, Iterations: m.Iterations}.pkcs12(hash, spelling, forMAC, hash.Size()))
	}
	return hash, keys, nil
}
