package top

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/zurau-mq/zurau/broker/auth"
	"github.com/zurau-mq/zurau/broker/common"
	"github.com/zurau-mq/zurau/broker/traffic"
	"github.com/zurau-mq/zurau/tools/cli/command"
)

// view is one measurement, as --json gives it.
type view struct {
	Time    time.Time `json:"time"`
	Counted []int32   `json:"brokers"`
	// Missing are the brokers whose traffic the figures lack.
	Missing []missingBroker `json:"missingBrokers"`
	Total   traffic.Rates   `json:"total"`
	Topics  []traffic.Row   `json:"topics"`
	Clients []traffic.Row   `json:"clients"`
	Users   []traffic.Row   `json:"users"`
	Groups  []traffic.Row   `json:"groups"`
	// Limit is the command that sets a quota for the first client.
	Limit string `json:"limitCommand,omitempty"`
}

type missingBroker struct {
	Broker int32  `json:"broker"`
	Reason string `json:"reason"`
}

func newView(c *command.Call, top traffic.Top, o options) view {
	first := func(rows []traffic.Row) []traffic.Row {
		slices.SortStableFunc(rows, func(a, b traffic.Row) int { return cmp.Compare(o.rank(b.Rates), o.rank(a.Rates)) })
		return rows[:min(len(rows), cmp.Or(o.rows, len(rows)))]
	}
	v := view{
		Time: time.Now().Truncate(time.Millisecond), Counted: append([]int32{}, top.Counted...), Missing: []missingBroker{}, Total: top.Total,
		Topics: first(top.Topics), Clients: first(top.Clients), Users: first(top.Users), Groups: first(top.Groups),
	}
	for _, m := range top.Missing {
		v.Missing = append(v.Missing, missingBroker{m.Broker, reason(m.Err)})
	}
	if len(v.Clients) > 0 {
		v.Limit = limitCommand(c, v.Clients[0])
	}
	return v
}

// limitCommand returns the command that halves a client's traffic on its busiest broker, or "" if no quota can name it.
func limitCommand(c *command.Call, client traffic.Row) string {
	key, rate := "producer_byte_rate", client.PeakIn
	if client.BytesOut > client.BytesIn {
		key, rate = "consumer_byte_rate", client.PeakOut
	}
	var entity []string
	if _, user, _ := strings.Cut(client.Principal, ":"); client.Principal != auth.Anonymous && canBeTyped(user) {
		entity = append(entity, "--user="+quote(user))
	}
	if canBeTyped(client.Name) {
		entity = append(entity, "--client="+quote(client.Name))
	}
	if rate == 0 || entity == nil {
		return ""
	}
	words := []string{"zurau configs --bootstrap-server", quote(c.String("bootstrap-server"))}
	if c.IsSet("command-config") {
		words = append(words, "--command-config", quote(c.String("command-config")))
	}
	quota := fmt.Sprintf("--add-config %s=%.0f", key, max(rate/2, 1))
	return strings.Join(slices.Concat(words, []string{"--alter"}, entity, []string{quota}), " ")
}

func canBeTyped(name string) bool {
	return name != "" && command.Printable(name) == name && !common.IsClipped(name)
}

var plainWord = regexp.MustCompile(`^[a-zA-Z0-9_.,:/@-]+$`)

// quote makes one word for a shell, since a client chooses its own id.
func quote(word string) string {
	if plainWord.MatchString(word) {
		return word
	}
	return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
}

const clearScreen = "\x1b[H\x1b[2J"

func (v view) print(c *command.Call, live bool) {
	if live {
		c.Printf(clearScreen)
	}
	c.Printf("%s  %d of %d brokers", v.Time.Format(time.TimeOnly), len(v.Counted), len(v.Counted)+len(v.Missing))
	if len(v.Counted) > 0 {
		atLeast := map[bool]string{true: "at least "}[len(v.Missing) > 0]
		c.Printf("  in %s%s/s  out %s%s/s", atLeast, command.Bytes(v.Total.BytesIn), atLeast, command.Bytes(v.Total.BytesOut))
	}
	c.Printf("\n")
	for _, m := range v.Missing {
		c.Printf("Broker %d is not counted: %s.\n", m.Broker, m.Reason)
	}
	if len(v.Counted) == 0 {
		return
	}
	name := func(r traffic.Row) []string { return []string{r.Name} }
	printTable(c, "TOPIC", v.Topics, name)
	printTable(c, "CLIENT|USER|HOST", v.Clients, func(r traffic.Row) []string { return []string{r.Name, r.Principal, hosts(r.Hosts)} })
	printTable(c, "USER", v.Users, name)
	printTable(c, "GROUP", v.Groups, name)
	if slices.ContainsFunc(v.Groups, func(r traffic.Row) bool { return r.Shared }) {
		c.Printf("* At most: members of several groups have the same user, client id and host.\n")
	}
	if v.Limit != "" {
		c.Printf("\nTo halve the first client's traffic on its busiest broker:\n%s\n", v.Limit)
	}
}

func printTable(c *command.Call, titles string, rows []traffic.Row, names func(traffic.Row) []string) {
	if len(rows) == 0 {
		return
	}
	table := command.NewTable(titles + "|IN/S|OUT/S|REQUESTS/S|ERRORS/S|THROTTLED")
	for _, r := range rows {
		out := command.Bytes(r.BytesOut)
		if r.Shared {
			out += "*"
		}
		table.Add(append(names(r), command.Bytes(r.BytesIn), out, command.Amount(r.Requests), command.Amount(r.Errors), command.Amount(100*r.Throttled)+"%")...)
	}
	c.Printf("\n")
	table.Print(c)
}

func hosts(all []string) string {
	if len(all) > 1 {
		return fmt.Sprintf("%s +%d", all[0], len(all)-1)
	}
	return all[0]
}
