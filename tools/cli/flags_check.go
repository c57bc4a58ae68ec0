package cli

import (
	"slices"
	"strconv"
	"strings"
)

// This file holds what a command asks of the flags that it was given.

// given returns those of the named flags that the user gave.
func (c *call) given(names ...string) []string {
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool { return !c.IsSet(name) })
}

// require fails unless every named flag is given.
func (c *call) require(names ...string) error {
	for _, name := range names {
		if !c.IsSet(name) {
			return usagef("Missing required option --%s.", name)
		}
	}
	return nil
}

// oneOf returns the one named flag that is given.
func (c *call) oneOf(names ...string) (string, error) {
	given := c.given(names...)
	if len(given) != 1 {
		return "", usagef("Give exactly one of --%s.", strings.Join(names, ", --"))
	}
	return given[0], nil
}

// excludes fails if flag is given together with one of the others.
func (c *call) excludes(flag string, others ...string) error {
	if given := c.given(others...); c.IsSet(flag) && len(given) > 0 {
		return usagef("Option --%s cannot be used with --%s.", given[0], flag)
	}
	return nil
}

// onlyWith fails if one of the dependent flags is given without flag.
func (c *call) onlyWith(flag string, dependent ...string) error {
	if given := c.given(dependent...); !c.IsSet(flag) && len(given) > 0 {
		return usagef("Option --%s can be used only with --%s.", given[0], flag)
	}
	return nil
}

// pairs returns the key=value settings given to a repeatable flag.
func (c *call) pairs(flag string) (map[string]string, error) {
	pairs := map[string]string{}
	for _, pair := range c.StringSlice(flag) {
		key, value, ok := strings.Cut(pair, "=")
		if key = strings.TrimSpace(key); !ok || key == "" {
			return nil, usagef("Option --%s needs key=value, not %q.", flag, pair)
		}
		pairs[key] = value
	}
	return pairs, nil
}

// splitList splits a list at commas, and drops spaces and empty items.
func splitList(list string) []string {
	var items []string
	for item := range strings.SplitSeq(list, ",") {
		if item = strings.TrimSpace(item); item != "" {
			items = append(items, item)
		}
	}
	return items
}

// parseIDs reads broker ids or partition numbers with sep between them.
func parseIDs(list, sep string) ([]int32, error) {
	var ids []int32
	for item := range strings.SplitSeq(list, sep) {
		id, err := strconv.ParseInt(strings.TrimSpace(item), 10, 32)
		if err != nil || id < 0 {
			return nil, usagef("%q in %q is not a number from 0 up.", item, list)
		}
		ids = append(ids, int32(id))
	}
	return ids, nil
}
