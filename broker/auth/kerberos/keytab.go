package kerberos

import (
	"fmt"
	"os"
	"slices"
	"sort"
	"sync"
	"time"

	"github.com/jcmturner/gokrb5/v8/keytab"
	"github.com/sirupsen/logrus"
)

// reloadInterval is how long a keytab is taken to be unchanged.
const reloadInterval = time.Second

// readKeytab returns a principal's keys of the given encryption types, the highest version first.
func readKeytab(path string, who principal, enctypes []int32) (*keytab.Keytab, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("the keytab: %w", err)
	}
	all, own := keytab.New(), keytab.New()
	if parseKeytab(all, data) != nil { // gokrb5's error quotes the file, with its keys
		return nil, fmt.Errorf("%s is not a keytab, or is cut short", path)
	}
	var names []string
	for _, e := range all.Entries {
		names = append(names, e.Principal.String())
		if e.Principal.String() == who.String() && slices.Contains(enctypes, e.Key.KeyType) {
			own.Entries = append(own.Entries, e)
		}
	}
	switch slices.Sort(names); {
	case !slices.Contains(names, who.String()):
		return nil, fmt.Errorf("the keytab %s has no key for %s, but for %q", path, who, slices.Compact(names))
	case len(own.Entries) == 0:
		return nil, fmt.Errorf("the keytab %s has no AES or RC4 key for %s that krb5.conf permits", path, who)
	}
	sort.SliceStable(own.Entries, func(i, j int) bool { return own.Entries[i].KVNO > own.Entries[j].KVNO })
	return own, nil
}

func parseKeytab(into *keytab.Keytab, data []byte) (err error) {
	defer survive(&err)
	return into.Unmarshal(data)
}

// followedKeytab has a service's keys as its keytab last gave them.
type followedKeytab struct {
	account account
	log     *logrus.Entry

	mu          sync.Mutex
	keys        *keytab.Keytab
	checked     time.Time
	lastFailure string
}

func (f *followedKeytab) read() error {
	keys, err := readKeytab(f.account.keytab, f.account.who, f.account.conf.LibDefaults.PermittedEnctypeIDs)
	if f.checked = time.Now(); err == nil {
		f.keys = keys
	}
	return err
}

// current reads the file again if that is due, or at once for a ticket of a newer key version.
func (f *followedKeytab) current(version int) *keytab.Keytab {
	f.mu.Lock()
	defer f.mu.Unlock()
	before := versions(f.keys)
	if time.Since(f.checked) < reloadInterval && version <= before[0] {
		return f.keys
	}
	err := f.read()
	switch after := versions(f.keys); {
	case err != nil && err.Error() != f.lastFailure:
		f.lastFailure = err.Error()
		f.log.WithError(err).Error("cannot use the changed keytab; the earlier keys stay in use")
	case !slices.Equal(before, after):
		f.lastFailure = ""
		f.log.WithField("versions", after).Info("loaded the changed keytab")
	}
	return f.keys
}

func versions(keys *keytab.Keytab) []int {
	all := make([]int, len(keys.Entries))
	for i, e := range keys.Entries {
		all[i] = int(e.KVNO)
	}
	return slices.Compact(all)
}
