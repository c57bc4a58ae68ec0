package cli

import (
	"encoding/json"
	"errors"
	"os/exec"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/zurau-mq/zurau/broker/traffic"
)

func TestTopFindsAFloodAndTheCommandThatLimitsIt(t *testing.T) {
	c := startTestCluster(t, 3, map[string]string{"quota.window.num": "2"})
	c.create("flooded", 3)
	const id = `it's $(a) flood`
	flood, err := kgo.NewClient(kgo.SeedBrokers(c.Addrs()...), kgo.ClientID(id), kgo.DefaultProduceTopic("flooded"),
		kgo.RecordPartitioner(kgo.RoundRobinPartitioner()), kgo.ProducerBatchCompression(kgo.NoCompression()), kgo.ProducerLinger(0))
	check(t, err)
	defer flood.Close()
	go func() {
		for !errors.Is(flood.ProduceSync(t.Context(), kgo.SliceRecord(make([]byte, 2000))).FirstErr(), kgo.ErrClientClosed) && t.Context().Err() == nil {
		}
	}()
	c.start("console-consumer $B --topic flooded --group readers --consumer-property client.id=reader")

	var seen struct {
		Brokers                        []int32
		Topics, Clients, Users, Groups []traffic.Row
		LimitCommand                   string
	}
	awaitTop := func(flags string, holds func() bool) {
		t.Helper()
		var out string
		eventually(t, func() bool {
			out = c.run("top $B --json --interval 300ms " + flags).exits(0).out
			check(t, json.Unmarshal([]byte(out), &seen))
			return len(seen.Brokers) == 3 && len(seen.Clients) > 0 && holds()
		}, func() string { return out })
	}
	awaitTop("--sort in", func() bool {
		return seen.Clients[0].Name == id && len(seen.Groups) == 1 && seen.Groups[0].BytesOut > 0 && seen.Topics[0].BytesIn > 0
	})
	if seen.Topics[0].Name != "flooded" || seen.Groups[0].Name != "readers" || seen.Users[0].Name != "User:ANONYMOUS" || seen.Clients[0].Hosts[0] != "127.0.0.1" {
		t.Errorf("%+v", seen)
	}

	// A shell splits the command into its words. The limit is lowered, so that it holds on a busy machine too.
	limit, _, _ := strings.Cut(seen.LimitCommand, "producer_byte_rate=")
	words, err := exec.CommandContext(t.Context(), "sh", "-c", `printf '%s\n' `+limit+"producer_byte_rate=8000").Output()
	check(t, err)
	run(t, "", "", strings.Split(strings.TrimSpace(string(words)), "\n")...).exits(0, "Completed updating config for client "+id)
	awaitTop("--sort throttled", func() bool { return seen.Clients[0].Name == id && seen.Clients[0].Throttled > 0 })

	live := c.start("top $B --interval 100ms --count 0")
	live.await("3 of 3 brokers")
	check(t, c.StopBroker(t.Context(), 3))
	live.await("Broker 3 is not counted: it has left the cluster.")
	live.interrupt().exits(0, "2 of 3 brokers in at least", "CLIENT USER HOST IN/S OUT/S REQUESTS/S ERRORS/S THROTTLED")
}

func TestTopSaysWhyItCannotMeasure(t *testing.T) {
	c := startTestCluster(t, 1, nil)
	c.run("top $B --interval 2").exits(1, "--interval needs a time")
	c.run("top $B --sort size").exits(1, "--sort needs bytes")
	c.run("top $B --rows -1").exits(1, "from 0 up")
}
