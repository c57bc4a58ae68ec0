package harness

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/url"
)

// HTTPGet returns the body at an address, which must answer with status 200.
func HTTPGet(ctx context.Context, address string) ([]byte, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return nil, err
	}
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	if err == nil && resp.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s answers %s: %.300s", address, resp.Status, body)
	}
	return body, err
}

// URL is the address of a path on the broker's HTTP port, with its login if it has one.
func (b *Broker) URL(path string) string {
	site := url.URL{Scheme: "http", Host: b.HTTPAddr}
	if user := b.Settings["http.username"]; user != "" {
		site.User = url.UserPassword(user, b.Settings["http.password"])
	}
	return site.String() + path
}

// Scrape returns the broker's /metrics as Prometheus would get them, compressed on the way.
func (b *Broker) Scrape(ctx context.Context) ([]byte, error) {
	return HTTPGet(ctx, b.URL("/metrics"))
}
