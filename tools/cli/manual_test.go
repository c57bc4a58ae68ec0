package cli

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/zurau-mq/zurau/tools/cli/command"
)

const readme = "../../README.md"

// manual returns the text of each page by its path.
func manual(t *testing.T) map[string]string {
	paths, err := filepath.Glob("../../docs/*.md")
	check(t, err)
	internals, err := filepath.Glob("../../docs/internals/*.md")
	check(t, err)
	pages := map[string]string{}
	for _, path := range slices.Concat(paths, internals, []string{readme, "../../CHANGELOG.md"}) {
		content, err := os.ReadFile(path)
		check(t, err)
		pages[path] = string(content)
	}
	return pages
}

func prose(page string) string { return regexp.MustCompile("(?s)```.*?```").ReplaceAllString(page, "") }

// anchors returns the names that GitHub gives a page's headings.
func anchors(page string) (names []string) {
	punctuation := regexp.MustCompile(`[^\w -]`)
	for _, heading := range regexp.MustCompile(`(?m)^#+ (.*)$`).FindAllStringSubmatch(prose(page), -1) {
		names = append(names, strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(heading[1]), ""), " ", "-"))
	}
	return names
}

func TestManualsLinksWork(t *testing.T) {
	t.Parallel()
	pages := manual(t)
	for path, page := range pages {
		withoutCode := regexp.MustCompile("`[^`\n]*`").ReplaceAllString(prose(page), "")
		for _, link := range regexp.MustCompile(`\]\(([^):]+)\)`).FindAllStringSubmatch(withoutCode, -1) {
			target := path
			file, anchor, _ := strings.Cut(link[1], "#")
			if file != "" {
				target = filepath.Join(filepath.Dir(path), file)
			}
			if _, err := os.Stat(target); err != nil || anchor != "" && !slices.Contains(anchors(pages[target]), anchor) {
				t.Errorf("%s links to %s, which is not there", filepath.Base(path), link[1])
			}
		}
		if name, isDoc := strings.CutPrefix(path, "../../docs/"); isDoc && !strings.Contains(pages[readme], "(docs/"+name+")") {
			t.Errorf("the README's table lacks docs/%s", name)
		}
	}
}

func TestManualListsEveryCommand(t *testing.T) {
	t.Parallel()
	table, _, _ := strings.Cut(manual(t)["../../docs/commands.md"], "\n## ")
	for _, cmd := range commands() {
		if !cmd.Hidden && (!strings.Contains(table, "`"+cmd.Name) || !strings.Contains(table, cmd.Classic)) {
			t.Errorf("commands.md lacks %s %s", cmd.Name, cmd.Classic)
		}
	}
}

func TestManualsCommandsHaveRealFlags(t *testing.T) {
	t.Parallel()
	byName := map[string]command.Command{}
	for _, cmd := range commands() {
		byName["zurau "+cmd.Name], byName[cmd.Classic] = cmd, cmd
		for _, sub := range cmd.Subcommands {
			byName["zurau "+cmd.Name+" "+sub.Name] = sub
		}
	}
	byName["start-cluster.sh"], byName["stop-cluster.sh"], byName["cluster-status.sh"] = byName["zurau cluster start"], byName["zurau cluster stop"], byName["zurau cluster status"]
	typed := regexp.MustCompile("(zurau (?:cluster (?:start|stop|status)|zookeeper copy|[a-z-]+)|[a-z-]+\\.sh)((?: [^`|#\n]*)?)")
	for path, page := range manual(t) {
		for _, line := range typed.FindAllStringSubmatch(strings.ReplaceAll(page, "\\\n", ""), -1) {
			cmd, ours := byName[line[1]]
			for _, flag := range regexp.MustCompile(` (--[\w.-]*\w)`).FindAllStringSubmatch(line[2], -1) {
				if ours && !cmd.RawArgs && !slices.Contains(cmd.FlagNames(), flag[1]) {
					t.Errorf("%s: %s has no %s", filepath.Base(path), line[1], flag[1])
				}
			}
		}
	}
}
