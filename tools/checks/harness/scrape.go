package harness

import (
	"context"
	"fmt"
	"io"
	"net/http"
)

// HTTPGet returns the body at an address, which must answer with status 200.
func HTTPGet(ctx context.Context, url string) ([]byte, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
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
		err = fmt.Errorf("%s answers %s: %.300s", url, resp.Status, body)
	}
	return body, err
}

// Scrape returns the broker's /metrics as Prometheus would get them, compressed on the way.
func (b *Broker) Scrape(ctx context.Context) ([]byte, error) {
	return HTTPGet(ctx, "http://"+b.HTTPAddr+"/metrics")
}
