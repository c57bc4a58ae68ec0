package zkclient

import (
	"context"
	"crypto/md5"
	"crypto/rand"
	"crypto/subtle"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"golang.org/x/text/encoding/charmap"
)

// digestDirective matches NAME=VALUE or NAME="VALUE" in a challenge.
var digestDirective = regexp.MustCompile(`([\w-]+)\s*=\s*(?:"([^"]*)"|([^,\s]*))`)

// DigestMD5 is the Login of ZooKeeper's DigestLoginModule (RFC 2831). Its identity, sasl:USER, is not that of Options.Digest.
func DigestMD5(user, password string) Login {
	return func(context.Context, string, string) (Exchange, []byte, error) {
		return &digestExchange{user: user, password: password, uri: "zookeeper/zk-sasl-md5", clientNonce: rand.Text()}, nil, nil
	}
}

type digestExchange struct {
	user, password, uri, clientNonce string
	// proof is what the server must send last. It is set by the first challenge.
	proof string
}

func (d *digestExchange) Challenge(token []byte) (done bool, answer []byte, err error) {
	given := map[string]string{}
	for _, m := range digestDirective.FindAllStringSubmatch(string(token), -1) {
		given[m[1]] = m[2] + m[3]
	}
	if d.proof != "" {
		if subtle.ConstantTimeCompare([]byte(given["rspauth"]), []byte(d.proof)) != 1 {
			return false, nil, errors.New("the server does not know the password")
		}
		return true, nil, nil
	}
	realm, nonce := given["realm"], given["nonce"]
	if nonce == "" {
		return false, nil, errors.New("the server sent no challenge of DIGEST-MD5")
	}
	secret := md5.Sum([]byte(latin1(d.user) + ":" + latin1(realm) + ":" + latin1(d.password)))
	key := md5.Sum(fmt.Appendf(nil, "%s:%s:%s", secret[:], nonce, d.clientNonce))
	sign := func(method string) string {
		return fmt.Sprintf("%x", md5.Sum(fmt.Appendf(nil, "%x:%s:00000001:%s:auth:%x", key, nonce, d.clientNonce, md5.Sum([]byte(method+":"+d.uri)))))
	}
	d.proof = sign("")
	return false, fmt.Appendf(nil, `charset=utf-8,username="%s",realm="%s",nonce="%s",nc=00000001,cnonce="%s",digest-uri="%s",response=%s,qop=auth`,
		strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(d.user), realm, nonce, d.clientNonce, d.uri, sign("AUTHENTICATE")), nil
}

// latin1 converts a text that fits ISO 8859-1, as the RFC demands before hashing.
func latin1(text string) string {
	if converted, err := charmap.ISO8859_1.NewEncoder().String(text); err == nil {
		return converted
	}
	return text
}
