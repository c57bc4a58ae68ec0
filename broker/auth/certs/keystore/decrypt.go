package keystore

import (
	"bytes"
	"crypto"
	"crypto/aes"
	"crypto/cipher"
	"crypto/des" //nolint:gosec // the files that people have are encrypted with it
	"crypto/rc4" //nolint:gosec // likewise
	"crypto/x509/pkix"
	"encoding/asn1"
	"errors"
	"fmt"
	"slices"

	ber "github.com/go-asn1-ber/asn1-ber"
)

const oidPBES2 = "1.2.840.113549.1.5.13"

// A passwordCipher is a block cipher in CBC mode or, without block, RC4.
type passwordCipher struct {
	keySize int
	block   func(key []byte) (cipher.Block, error)
	hash    crypto.Hash // for PBES1
}

var (
	pkcs12Ciphers = map[string]passwordCipher{
		"1.2.840.113549.1.12.1.1": {keySize: 16},
		"1.2.840.113549.1.12.1.2": {keySize: 5},
		"1.2.840.113549.1.12.1.3": {keySize: 24, block: des.NewTripleDESCipher},
		"1.2.840.113549.1.12.1.5": {keySize: 16, block: newRC2},
		"1.2.840.113549.1.12.1.6": {keySize: 5, block: newRC2},
	}
	pbes1Ciphers = map[string]passwordCipher{
		"1.2.840.113549.1.5.3":  {block: des.NewCipher, hash: crypto.MD5},
		"1.2.840.113549.1.5.10": {block: des.NewCipher, hash: crypto.SHA1},
	}
	pbes2Ciphers = map[string]passwordCipher{
		"1.2.840.113549.3.7":      {keySize: 24, block: des.NewTripleDESCipher},
		"2.16.840.1.101.3.4.1.2":  {keySize: 16, block: aes.NewCipher},
		"2.16.840.1.101.3.4.1.22": {keySize: 24, block: aes.NewCipher},
		"2.16.840.1.101.3.4.1.42": {keySize: 32, block: aes.NewCipher},
	}
)

// decryptKey reads an EncryptedPrivateKeyInfo of PKCS #8.
func decryptKey(der []byte, password string) (crypto.PrivateKey, error) {
	var info struct {
		Algorithm pkix.AlgorithmIdentifier
		Data      []byte
	}
	if _, err := asn1.Unmarshal(der, &info); err != nil {
		return nil, err
	}
	plain, err := decrypt(info.Algorithm, info.Data, password)
	if errors.Is(err, errPassword) {
		return nil, errKeyPassword
	} else if err != nil {
		return nil, err
	}
	return parsePKCS8(plain)
}

// decrypt returns the ASN.1 sequence that data hides.
func decrypt(algorithm pkix.AlgorithmIdentifier, data []byte, password string) ([]byte, error) {
	oid := algorithm.Algorithm.String()
	if oid == oidPBES2 {
		return decryptPBES2(algorithm, data, password)
	}
	params, err := stretchOf(algorithm)
	if c, ok := pbes1Ciphers[oid]; ok && err == nil {
		derived := params.rehash(c.hash, slices.Concat([]byte(password), params.Salt))
		return c.decrypt(derived[:8], derived[8:16], data)
	}
	c, ok := pkcs12Ciphers[oid]
	if !ok && !errors.Is(err, errCost) {
		return nil, fmt.Errorf("%w %s", errAlgorithm, oid)
	} else if err != nil {
		return nil, err
	}
	for _, spelling := range spellings(password) {
		if plain, err := c.decrypt(params.pkcs12(crypto.SHA1, spelling, forKey, c.keySize), params.pkcs12(crypto.SHA1, spelling, forIV, 8), data); err == nil {
			return plain, nil
		}
	}
	return nil, errPassword
}

func decryptPBES2(algorithm pkix.AlgorithmIdentifier, data []byte, password string) ([]byte, error) {
	var s scheme
	if _, err := asn1.Unmarshal(algorithm.Parameters.FullBytes, &s); err != nil {
		return nil, err
	}
	c, ok := pbes2Ciphers[s.Use.Algorithm.String()]
	if !ok {
		return nil, fmt.Errorf("%w %s", errAlgorithm, s.Use.Algorithm)
	}
	key, err := s.key(password, c.keySize)
	if err != nil {
		return nil, err
	}
	return c.decrypt(key, s.Use.Parameters.Bytes, data)
}

func (c passwordCipher) decrypt(key, iv, data []byte) ([]byte, error) {
	plain := make([]byte, len(data))
	if c.block == nil {
		stream, err := rc4.NewCipher(key) //nolint:gosec // see the import
		if err != nil {
			return nil, err
		}
		stream.XORKeyStream(plain, data)
	} else {
		block, err := c.block(key)
		if err != nil || len(iv) != block.BlockSize() || len(data) == 0 || len(data)%len(iv) != 0 {
			return nil, errPassword
		}
		cipher.NewCBCDecrypter(block, iv).CryptBlocks(plain, data)
		last := plain[len(plain)-1:]
		var padded bool
		if plain, padded = bytes.CutSuffix(plain, bytes.Repeat(last, int(last[0]))); !padded {
			return nil, errPassword
		}
	}
	// One wrong password in 256 gives good padding, and RC4 has none.
	rest := bytes.NewReader(plain)
	if !bytes.HasPrefix(plain, []byte{0x30}) {
		return nil, errPassword
	} else if _, err := ber.ReadPacket(rest); err != nil || rest.Len() > 0 {
		return nil, errPassword
	}
	return plain, nil
}
