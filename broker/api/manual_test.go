package api_test

import (
	"encoding/hex"
	"fmt"
	"io"
	"net"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/zurau-mq/zurau/broker/embedded"
	"github.com/zurau-mq/zurau/net/client"
)

// pageAndBroker returns a page of the manual, and the address of a new broker.
func pageAndBroker(t *testing.T, name string) (page, addr string) {
	text, err := os.ReadFile("../../docs/" + name)
	if err != nil {
		t.Fatal(err)
	}
	cluster, err := embedded.Start(t.Context(), embedded.Options{})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = cluster.Close() }) // other tests check the shutdown
	return string(text), cluster.Addrs()[0]
}

func TestCompatibilityPageListsWhatIsAdvertised(t *testing.T) {
	page, addr := pageAndBroker(t, "compatibility.md")
	conn, err := client.Dialer{}.Dial(t.Context(), addr)
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	resp, err := conn.Do(t.Context(), new(kmsg.ApiVersionsRequest))
	if err != nil {
		t.Fatal(err)
	}
	var want strings.Builder
	for _, api := range resp.(*kmsg.ApiVersionsResponse).ApiKeys {
		fmt.Fprintf(&want, "| %d | %s | %d to %d |\n", api.ApiKey, kmsg.NameForKey(api.ApiKey), api.MinVersion, api.MaxVersion)
	}
	if got := strings.Join(regexp.MustCompile(`(?m)^\| \d+ \| .*\n`).FindAllString(page, -1), ""); got == "" || got != want.String() {
		t.Errorf("the table of requests should be:\n%s", &want)
	}
}

// The manual's examples are a conversation with a new broker that has one empty topic.
func TestProtocolPageIsTrue(t *testing.T) {
	page, addr := pageAndBroker(t, "internals/protocol.md")
	admin, err := client.Dialer{}.Dial(t.Context(), addr)
	if err != nil {
		t.Fatal(err)
	}
	defer admin.Close()
	first := kmsg.CreateTopicsRequestTopic{Topic: "first", NumPartitions: 1, ReplicationFactor: 1}
	if _, err := admin.Do(t.Context(), &kmsg.CreateTopicsRequest{TimeoutMillis: 60_000, Topics: []kmsg.CreateTopicsRequestTopic{first}}); err != nil {
		t.Fatal(err)
	}
	conn, err := net.Dial("tcp", addr)
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(time.Minute))

	blocks := regexp.MustCompile("(?s)```(request|reply)\n(.*?)```").FindAllStringSubmatch(page, -1)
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
