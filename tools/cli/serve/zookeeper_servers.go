package serve

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/zurau-mq/zurau/broker/config"
)

// serverLine is HOST:PORT:PORT[:ROLE][;[ADDRESS:]PORT], where the last part is for clients.
var serverLine = regexp.MustCompile(`^(\[.*?\]|[^:]+):\d+(?::\d+)?(?i::participant)?\s*(?:;\s*(?:(.+):)?(\d+))?$`)

// takeOwnServerLine takes the list of servers out of a zoo.cfg's values, and refuses
// it unless it names this machine alone. The line may also say where clients connect.
func takeOwnServerLine(values config.Properties) error {
	if path, ok := values["dynamicConfigFile"]; ok {
		dynamic, err := config.ReadProperties(path)
		if err != nil {
			return fmt.Errorf("dynamicConfigFile: %w", err)
		}
		delete(values, "dynamicConfigFile")
		delete(dynamic, "version")
		maps.Copy(values, dynamic)
	}
	servers := slices.DeleteFunc(slices.Sorted(maps.Keys(values)), func(key string) bool { return !strings.HasPrefix(strings.ToLower(key), "server.") })
	if len(servers) == 0 {
		return nil
	}
	key := servers[len(servers)-1]
	line := serverLine.FindStringSubmatch(values[key])
	switch {
	case len(servers) > 1:
		return fmt.Errorf("%s: the embedded ZooKeeper is one node and never replicates. Run an ensemble on Apache ZooKeeper.", strings.Join(servers, ", "))
	case line == nil:
		return fmt.Errorf("%s must be HOST:PORT:PORT, perhaps with :participant and ;CLIENTPORT after it, not %q", key, values[key])
	case !config.IsThisHost(strings.Trim(line[1], "[]")):
		return fmt.Errorf("%s: %s is not this machine, and the embedded ZooKeeper never replicates. Remove the line to run one node here.", key, line[1])
	}
	delete(values, key)
	for key, value := range map[string]string{"clientPortAddress": line[2], "clientPort": line[3]} {
		if value != "" {
			values[key] = cmp.Or(values[key], value)
		}
	}
	return nil
}
