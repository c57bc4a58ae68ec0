package api_test

import (
	"encoding/hex"
	"io"
	"net"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/zurau-mq/zurau/broker/embedded"
)

// The manual's examples are a conversation with a new broker.
func TestProtocolPageIsTrue(t *testing.T) {
	page, err := os.ReadFile("../../docs/protocol.md")
	if err != nil {
		t.Fatal(err)
	}
	cluster, err := embedded.Start(t.Context(), embedded.Options{})
	if err != nil {
		t.Fatal(err)
	}
	defer cluster.Close() //nolint:errcheck // other tests check the shutdown
	conn, err := net.Dial("tcp", cluster.Addrs()[0])
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(time.Minute))

	blocks := regexp.MustCompile("(?s)```(request|reply)\n(.*?)```").FindAllStringSubmatch(string(page), -1)
	if len(blocks) != 6 {
		t.Fatalf("found %d examples, want 6", len(blocks))
	}
	leadingBytes := regexp.MustCompile(`(?m)^(?:[0-9a-f.]{2}(?: +|$))+`)
	for _, block := range blocks {
		digits := strings.ReplaceAll(strings.Join(leadingBytes.FindAllString(block[2], -1), ""), " ", "")
		frame, _ := hex.DecodeString(strings.ReplaceAll(digits, ".", "0"))
		if block[1] == "request" {
			_, err = conn.Write(frame)
		} else {
			_, err = io.ReadFull(conn, frame)
		}
		if got := hex.EncodeToString(frame); err != nil || !regexp.MustCompile(digits).MatchString(got) {
			t.Fatalf("%s: %v\n got %s\nwant %s", block[1], err, got, digits)
		}
	}
}
