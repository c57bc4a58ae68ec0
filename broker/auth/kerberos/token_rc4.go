package kerberos

import (
	"crypto/hmac"
	"crypto/rand"
	"encoding/binary"
	"slices"

	"github.com/jcmturner/gokrb5/v8/crypto"
	"github.com/jcmturner/gokrb5/v8/crypto/rfc4757"
)

// RC4 keys, which older Active Directory domains give out, have a wrap token of their own (RFC 4757,
// section 7.3): this header; a sequence number, a checksum and a confounder; the message and one byte of padding.
const (
	rc4Header    = "\x11\x00\xff\xff\xff\xff" // signed with HMAC, and not sealed
	rc4FieldSize = 8
	rc4SignUsage = 13
)

func (w wrapper) wrapRC4(message string) ([]byte, error) {
	signed := slices.Concat(make([]byte, rc4FieldSize), []byte(message), []byte{1})
	_, _ = rand.Read(signed[:rc4FieldSize]) // It never fails.
	sequence := binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint32(nil, w.sequence), rc4Direction(w.acceptor))
	checksum, sequence, err := w.signRC4(signed, sequence)
	return frame(rc4Wrapped, slices.Concat([]byte(rc4Header), sequence, checksum, signed)), err
}

func (w wrapper) unwrapRC4(token []byte) ([]byte, error) {
	body, err := unframe(rc4Wrapped+rc4Header, token)
	if err != nil || len(body) <= 3*rc4FieldSize {
		return nil, errMalformed
	}
	signed := body[2*rc4FieldSize:]
	checksum, sequence, err := w.signRC4(signed, body[:rc4FieldSize])
	if err != nil || !hmac.Equal(checksum, body[rc4FieldSize:2*rc4FieldSize]) || binary.BigEndian.Uint32(sequence[4:]) != rc4Direction(!w.acceptor) {
		return nil, errForged
	}
	return signed[rc4FieldSize : len(signed)-1], nil
}

// signRC4 returns the checksum, and encrypts or decrypts the sequence number under it.
func (w wrapper) signRC4(signed, sequence []byte) (checksum, turned []byte, err error) {
	checksum, err = rfc4757.Checksum(w.key.KeyValue, rc4SignUsage, append([]byte(rc4Wrapped+rc4Header), signed...))
	if err != nil {
		return nil, nil, err
	}
	checksum = checksum[:rc4FieldSize]
	key := rfc4757.HMAC(rfc4757.HMAC(w.key.KeyValue, make([]byte, 4)), checksum)
	turned, err = rfc4757.EncryptData(key, sequence, crypto.RC4HMAC{})
	return checksum, turned, err
}

func rc4Direction(fromAcceptor bool) uint32 {
	if fromAcceptor {
		return 0xffffffff
	}
	return 0
}
