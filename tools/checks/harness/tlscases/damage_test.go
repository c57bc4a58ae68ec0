package tlscases_test

import (
	"math/rand/v2"
	"os"
	"testing"

	"github.com/zurau-mq/zurau/broker/auth/certs/keystore"
)

// Without a password the MAC is skipped, so the damage reaches the parser behind it.
func TestDamagedStoresFailOrAreUnchanged(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, name := range []string{"open-lengths.p12", "sha384.p12", "open-trust.p12"} {
		data, err := os.ReadFile("stores/" + name)
		if err != nil {
			t.Fatal(err)
		}
		whole, _ := keystore.Store{Data: string(data), Password: "hunter2"}.Trusted()
		for range 100 {
			damaged := []byte(string(data))
			damaged[random.IntN(len(data))] ^= 1 << random.IntN(8)
			_, _ = keystore.Store{Data: string(damaged), KeyPassword: "hunter2"}.Keys()
			trusted, err := keystore.Store{Data: string(damaged), Password: "hunter2"}.Trusted()
			if err == nil && (len(trusted) != 1 || string(trusted[0].DER) != string(whole[0].DER)) {
				t.Errorf("%s was damaged, and trusts %d others", name, len(trusted))
			}
		}
	}
}
