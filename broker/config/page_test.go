package config

import (
	"cmp"
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
)

var rewrite = flag.Bool("rewrite", false, "write the tables of docs/settings.md")

const pageMark = "<!-- Generated from here on: go test ./broker/config -run Page -rewrite -->\n"

func TestSettingsPageIsCurrent(t *testing.T) {
	const path = "../../docs/settings.md"
	page, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	prose, tables, _ := strings.Cut(string(page), pageMark)
	if want := settingsTables(); *rewrite {
		if err := os.WriteFile(path, []byte(prose+pageMark+want), 0o644); err != nil {
			t.Fatal(err)
		}
	} else if tables != want {
		t.Fatal("docs/settings.md is stale: go test ./broker/config -run Page -rewrite")
	}
}

func settingsTables() string {
	var b strings.Builder
	var sections []string
	for _, s := range table().broker {
		if !s.foreign && s.section != "" && !slices.Contains(sections, s.section) {
			sections = append(sections, s.section)
		}
	}
	when := map[mode]string{dynamic: "yes", perListener: "per listener", stored: "while stopped", nextStart: "next start"}
	for _, section := range sections {
		fmt.Fprintf(&b, "\n## %s\n\n| Setting | Default | At run time | Meaning |\n|---|---|---|---|\n", section)
		for _, s := range table().broker {
			if s.section == section {
				fmt.Fprintf(&b, "| %s | %s | %s | %s |\n", s.pageName(), s.pageDefault(), when[s.mode], s.pageHelp())
			}
		}
	}
	b.WriteString("\n## Topic settings\n\nEach topic setting defaults to the broker setting beside it. Both can change at run time.\n\n| Topic | Broker | Default | Meaning |\n|---|---|---|---|\n")
	for _, s := range table().topic {
		var keys []string
		for _, key := range synonyms(s.broker) {
			keys = append(keys, "`"+key+"`")
		}
		if !s.foreign {
			fmt.Fprintf(&b, "| %s | %s | %s | %s |\n", s.pageName(), strings.Join(keys, ", else "), s.pageDefault(), s.pageHelp())
		}
	}
	var ignored, differing, refused groupedRows
	kafka2 := &Broker{AuthorizerClassName: "any"}
	for _, s := range slices.Concat(table().broker, table().topic) {
		if reason, remedy := whyRefused(s.Key, "true"); reason != "" {
			refused.add(reason+" | "+remedy, s)
		} else if s.foreign {
			ignored.add(s.help, s)
		}
		for _, text := range []string{"0.10.2", "true", "2000000000"} {
			if reason, remedy := kafka2.whyDiffers(cmp.Or(s.broker, s.Key), text); reason != "" {
				differing.add(reason+" | "+remedy, s)
				break
			}
		}
	}
	fmt.Fprintf(&b, "\n## Accepted without effect\n\n| Why | Settings |\n|---|---|\n%s", ignored)
	b.WriteString("\n## Values that fail the check\n\nWith a value of these that Kafka would act on, `zurau check` fails. The broker starts, with a warning.\n")
	fmt.Fprintf(&b, "\n| Why | What to do | Settings |\n|---|---|---|\n%s", differing)
	b.WriteString("\n## Unsupported settings\n\nA broker refuses to start if one of these is turned on or names a custom class. " +
		"It also refuses a SASL mechanism that it lacks, and an `inter.broker.protocol.version` below 2.8.\n")
	fmt.Fprintf(&b, "\n| Why | What to do | Settings |\n|---|---|---|\n%s", refused)
	return b.String()
}

// groupedRows is a table in which the settings that have the same text share a row.
type groupedRows []groupedRow

type groupedRow struct {
	text  string
	names []string
}

func (g *groupedRows) add(text string, s *setting) {
	if i := slices.IndexFunc(*g, func(r groupedRow) bool { return r.text == text }); i >= 0 {
		(*g)[i].names = append((*g)[i].names, s.pageName())
	} else {
		*g = append(*g, groupedRow{text, []string{s.pageName()}})
	}
}

func (g groupedRows) String() string {
	var b strings.Builder
	for _, r := range g {
		fmt.Fprintf(&b, "| %s | %s |\n", r.text, strings.Join(r.names, ", "))
	}
	return b.String()
}

func (s *setting) pageName() string {
	if s.own {
		return "`" + s.Key + "` †"
	}
	return "`" + s.Key + "`"
}

func (s *setting) pageDefault() string {
	switch {
	case s.def == "":
		return ""
	case slices.Contains([]string{"2147483647", "9223372036854775807", "1.7976931348623157E308"}, s.def):
		return "no limit"
	case s.adopted != "":
		return "`" + s.def + "`; adopted: `" + s.adopted + "`"
	}
	return "`" + s.def + "`"
}

func (s *setting) pageHelp() string {
	help := strings.NewReplacer("_", `\_`, "*", `\*`).Replace(s.help)
	if strings.Contains(s.check, "|") {
		help += " Values: `" + strings.ReplaceAll(s.check, "|", "`, `") + "`."
	}
	return help
}
