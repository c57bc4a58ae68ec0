// Package oauth is the SASL mechanism OAUTHBEARER (RFC 7628), for signed JSON Web Tokens.
// The server checks them against an issuer's public keys. The client gets its own from the
// issuer by the client credentials grant, or from a file. No error holds a token or a secret.
package oauth

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"time"

	"github.com/zurau-mq/zurau/broker/auth/certs"
	"github.com/zurau-mq/zurau/broker/auth/jaas"
	"github.com/zurau-mq/zurau/broker/auth/login"
	"github.com/zurau-mq/zurau/broker/config"
)

const (
	// Mechanism is the name in a handshake.
	Mechanism = "OAUTHBEARER"
	// Module is the JAAS login module.
	Module = "org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule"

	maxAnswer      = 1 << 20
	defaultTimeout = 10 * time.Second
	// leastPause is the least time between two rounds of a background loop. It bounds
	// the requests that strangers with made-up tokens can cause at the issuer.
	leastPause = time.Second
)

// endpoint is an address of the issuer, or a file that stands for one.
type endpoint struct {
	url    *url.URL
	client *http.Client // nil for a file
}

// newEndpoint reads the address in a setting. As in Kafka, the JAAS entry's ssl. options are for https.
func newEndpoint(setting, address string, setup login.Setup) (endpoint, error) {
	u, err := url.Parse(address)
	switch {
	case err == nil && u.Scheme == "file":
		return endpoint{url: u}, nil
	case err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Host == "":
		return endpoint{}, fmt.Errorf("%s is not an https://, http:// or file: address", setting)
	}
	connect, read := cmp.Or(setup.Settings.LoginConnectTimeout, defaultTimeout), cmp.Or(setup.Settings.LoginReadTimeout, defaultTimeout)
	dialer := &net.Dialer{Timeout: connect}
	transport := &http.Transport{DialContext: dialer.DialContext, ResponseHeaderTimeout: read, DisableKeepAlives: true}
	if u.Scheme == "https" {
		entry, _ := jaas.Find(setup.JAAS, Module)
		settings, err := config.ClientSecurity("ssl.", entry.Option)
		if err != nil {
			return endpoint{}, err
		}
		keys, err := certs.ClientKeys(settings, setup.Log)
		if err != nil {
			return endpoint{}, fmt.Errorf("in the JAAS entry, %w", err)
		}
		transport.DialTLSContext = func(ctx context.Context, network, address string) (net.Conn, error) {
			host, _, _ := net.SplitHostPort(address) // a redirection may have changed it
			return (&tls.Dialer{NetDialer: dialer, Config: keys.Client(host)}).DialContext(ctx, network, address)
		}
	}
	return endpoint{u, &http.Client{Transport: transport, Timeout: connect + read, CheckRedirect: keepScheme}}, nil
}

// keepScheme follows a few redirections, but none from https to http.
func keepScheme(req *http.Request, via []*http.Request) error {
	if len(via) > 5 || via[0].URL.Scheme == "https" && req.URL.Scheme != "https" {
		return errors.New("redirected too often, or away from https")
	}
	return nil
}

func (e endpoint) isFile() bool { return e.client == nil }

// get returns the file's text, or the answer to a GET.
func (e endpoint) get(ctx context.Context) ([]byte, error) {
	if !e.isFile() {
		return e.ask(ctx, http.MethodGet, http.Header{}, nil)
	}
	file, err := os.Open(cmp.Or(e.url.Opaque, e.url.Path)) // file:NAME is relative
	if err != nil {
		return nil, err
	}
	defer file.Close() //nolint:errcheck // it is only read
	return readAnswer(file)
}

func (e endpoint) ask(ctx context.Context, method string, header http.Header, body io.Reader) ([]byte, error) {
	req, err := http.NewRequestWithContext(ctx, method, e.url.String(), body)
	if err != nil {
		return nil, err
	}
	req.Header = header
	req.Header.Set("Accept", "application/json")
	resp, err := e.client.Do(req)
	if err != nil {
		// Not wrapped, or callers would take it for a fault of their connection to a broker.
		return nil, errors.New(err.Error())
	}
	defer resp.Body.Close()
	answer, err := readAnswer(resp.Body)
	if resp.StatusCode/100 != 2 {
		var refusal struct{ Error string } // its description might quote the secret
		_ = json.Unmarshal(answer, &refusal)
		return nil, fmt.Errorf("%s answered with status %d %.64q", e.url.Redacted(), resp.StatusCode, cmp.Or(refusal.Error, http.StatusText(resp.StatusCode)))
	}
	return answer, err
}

func readAnswer(r io.Reader) ([]byte, error) {
	text, err := io.ReadAll(io.LimitReader(r, maxAnswer+1))
	if len(text) > maxAnswer {
		return nil, errors.New("it is larger than 1 MiB")
	}
	return bytes.TrimSpace(bytes.TrimPrefix(text, []byte("\ufeff"))), err
}

// backoff is the pause after so many failures in a row.
func backoff(first, longest time.Duration, failures int) time.Duration {
	return min(min(first, time.Hour)<<min(failures-1, 20), longest)
}
