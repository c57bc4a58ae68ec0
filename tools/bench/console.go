package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/zurau-mq/zurau/tools/harness"
)

const (
	sendUnit    = "MiB sent/s"
	receiveUnit = "MiB received/s"
)

// console moves a text file of 1 GiB in and out of a Zurau broker with the contender's tools.
func console(ctx context.Context, g *rig) (sample, error) {
	text, err := sampleText()
	if err != nil {
		return nil, err
	}
	// kcat drops empty lines.
	text = strings.Join(strings.FieldsFunc(text, func(r rune) bool { return r == '\n' }), "\n") + "\n"
	copies := 1<<30/len(text) + 1
	in, out := filepath.Join(g.cluster.Dir, "in.txt"), filepath.Join(g.cluster.Dir, "out.txt")
	defer func() { _, _ = os.Remove(in), os.Remove(out) }()
	if err := os.WriteFile(in, []byte(strings.Repeat(text, copies)), 0o600); err != nil {
		return nil, err
	}
	t, err := g.createTopic(ctx, 1)
	if err != nil {
		return nil, err
	}
	send, receive, err := g.tools(ctx, t, fmt.Sprint(copies*strings.Count(text, "\n")))
	if err != nil {
		return nil, err
	}
	s := sample{}
	for _, step := range []struct {
		unit, redirect, file string
		command              harness.Command
	}{{sendUnit, "<", in, send}, {receiveUnit, ">", out, receive}} {
		settleMachine(time.Second)
		step.command.Args = append([]string{"sh", "-c", `exec "$@" ` + step.redirect + ` "$0"`, step.file}, step.command.Args...)
		began := time.Now()
		if _, err := step.command.Output(ctx); err != nil {
			return nil, err
		}
		s[step.unit] = float64(copies*len(text)) / mib / time.Since(began).Seconds()
	}
	_, err = harness.Command{Args: []string{"cmp", in, out}}.Output(ctx)
	return s, err
}

// tools returns the contender's producer and consumer, with their defaults.
func (g *rig) tools(ctx context.Context, t topic, lines string) (send, receive harness.Command, err error) {
	sendArgs := []string{"--bootstrap-server", t.leaders[0], "--topic", t.name}
	receiveArgs := append(sendArgs[:4:4], "--partition", "0", "--offset", "earliest", "--max-messages", lines)
	var sendErr error
	switch g.who {
	case kcat:
		send.Args = []string{"kcat", "-b", t.leaders[0], "-t", t.name, "-P"}
		receive.Args = []string{"kcat", "-b", t.leaders[0], "-t", t.name, "-C", "-o", "beginning", "-c", lines}
	case javaTools:
		jvm := harness.JVM{Heap: "512M"}
		send, sendErr = jvm.Command(ctx, "kafka.tools.ConsoleProducer", sendArgs...)
		receive, err = jvm.Command(ctx, "org.apache.kafka.tools.consumer.ConsoleConsumer", receiveArgs...)
	default:
		send, sendErr = harness.Tool("kafka-console-producer.sh", sendArgs...)
		receive, err = harness.Tool("kafka-console-consumer.sh", receiveArgs...)
	}
	return send, receive, errors.Join(sendErr, err)
}
