package main

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"time"
)

const scrapeUnit, seriesUnit = "s for a scrape", "series"

// scraping times /metrics on a broker with that many replicas, each with a record.
func scraping(replicas int) func(context.Context, *rig) (sample, error) {
	const perTopic, scrapes = 1000, 5
	everyPartition := writing{connections: 1, perRequest: perTopic, records: 1, acks: -1, requests: 1}
	return func(ctx context.Context, g *rig) (sample, error) {
		for range replicas / perTopic {
			t, err := g.createTopic(ctx, perTopic)
			if err == nil {
				err = everyPartition.fill(ctx, g, t)
			}
			if err != nil {
				return nil, err
			}
		}
		g.topics = nil // the cluster's last row leaves its files to the cluster's end
		s, times := sample{}, []float64{}
		for range scrapes {
			began := time.Now()
			body, err := g.cluster.Brokers[0].Scrape(ctx)
			if err != nil {
				return nil, err
			}
			times = append(times, time.Since(began).Seconds())
			if sizes := bytes.Count(body, []byte("\nkafka_log_log_size{")); sizes < replicas {
				return nil, fmt.Errorf("the scrape has the sizes of %d replicas, not %d", sizes, replicas)
			}
			s[seriesUnit] = float64(bytes.Count(body, []byte("\n")) - bytes.Count(body, []byte("\n#")))
		}
		s[scrapeUnit] = slices.Sorted(slices.Values(times))[scrapes/2]
		return s, nil
	}
}
