package kerberos

import (
	"bytes"
	"encoding/asn1"
	"errors"
	"slices"

	"github.com/jcmturner/gokrb5/v8/asn1tools"
	"github.com/jcmturner/gokrb5/v8/crypto"
	"github.com/jcmturner/gokrb5/v8/gssapi"
	"github.com/jcmturner/gokrb5/v8/iana/etypeID"
	"github.com/jcmturner/gokrb5/v8/iana/keyusage"
	"github.com/jcmturner/gokrb5/v8/types"
)

const (
	// kerberosOID is 1.2.840.113554.1.2.2 in DER.
	kerberosOID = "\x06\x09\x2a\x86\x48\x86\xf7\x12\x01\x02\x02"
	// frameTag is [APPLICATION 0] in DER.
	frameTag = 0x60
	// The kinds of framed token.
	apRequest, apReply, rc4Wrapped = "\x01\x00", "\x02\x00", "\x02\x01"
	// noLayer offers or chooses to leave the connection as it is after the login. Kafka and ZooKeeper know no other way.
	noLayer = "\x01\x00\x00\x00"

	// The flags of a wrap token.
	sentByAcceptor, sealed = 1, 2
)

var errForged = errors.New("a message was altered, or not made with the ticket's key")

// frame puts the header of RFC 2743, section 3.1, before a token.
func frame(kind string, body []byte) []byte {
	return asn1tools.AddASNAppTag(append([]byte(kerberosOID+kind), body...), 0)
}

// IsFirstToken tells the token that begins a login from a Kafka request, whose first byte is zero.
func IsFirstToken(message []byte) bool { return bytes.HasPrefix(message, []byte{frameTag}) }

func unframe(kind string, token []byte) ([]byte, error) {
	var outer asn1.RawValue
	_, err := asn1.Unmarshal(token, &outer)
	body, found := bytes.CutPrefix(outer.Bytes, []byte(kerberosOID+kind))
	if err != nil || !found || token[0] != frameTag {
		return nil, errMalformed
	}
	return body, nil
}

// wrapper signs and checks the two messages in which the sides agree on noLayer (RFC 4121, section 4.2.6).
type wrapper struct {
	key      types.EncryptionKey
	sequence uint32
	acceptor bool // this is the server's side
}

func wrapUsage(fromAcceptor bool) uint32 {
	if fromAcceptor {
		return keyusage.GSSAPI_ACCEPTOR_SEAL
	}
	return keyusage.GSSAPI_INITIATOR_SEAL
}

func (w wrapper) wrap(message string) ([]byte, error) {
	if w.key.KeyType == etypeID.RC4_HMAC {
		return w.wrapRC4(message)
	}
	token := gssapi.WrapToken{SndSeqNum: uint64(w.sequence), Payload: []byte(message)}
	if w.acceptor {
		token.Flags = sentByAcceptor
	}
	if err := token.SetCheckSum(w.key, wrapUsage(w.acceptor)); err != nil {
		return nil, err
	}
	token.EC = uint16(len(token.CheckSum))
	return token.Marshal()
}

// checkNoLayer fails unless the other side's token is genuine, and includes noLayer. A client may add
// whom it wishes to act as, which Kafka ignores.
func (w wrapper) checkNoLayer(token []byte) error {
	unwrap := w.unwrap
	if w.key.KeyType == etypeID.RC4_HMAC {
		unwrap = w.unwrapRC4
	}
	message, err := unwrap(token)
	if err == nil && (len(message) < len(noLayer) || message[0]&noLayer[0] == 0) {
		return errors.New("the other side insists on a SASL security layer: use TLS instead")
	}
	return err
}

func (w wrapper) unwrap(raw []byte) ([]byte, error) {
	var token gssapi.WrapToken
	if token.Unmarshal(raw, !w.acceptor) != nil || len(raw) == gssapi.HdrLen {
		return nil, errMalformed
	}
	// Windows rotates the body, which gokrb5 does not undo.
	body := raw[gssapi.HdrLen:]
	turn := int(token.RRC) % len(body)
	body = slices.Concat(body[turn:], body[:turn])
	if token.Flags&sealed != 0 {
		plain, err := crypto.DecryptMessage(body, w.key, wrapUsage(!w.acceptor))
		if end := len(plain) - gssapi.HdrLen - int(token.EC); err == nil && end >= 0 {
			return plain[:end], nil
		}
		return nil, errForged
	}
	end := len(body) - int(token.EC)
	token.Payload, token.CheckSum = body[:end], body[end:]
	if genuine, _ := token.Verify(w.key, wrapUsage(!w.acceptor)); !genuine { // the error has the right checksum
		return nil, errForged
	}
	return token.Payload, nil
}
