package keystore

import (
	"crypto/x509/pkix"
	"encoding/asn1"
	"errors"
	"math/rand/v2"
	"os"
	"reflect"
	"testing"
)

// A broker reads its stores while they are being replaced, so no damage may crash it or change whom it trusts.
func TestADamagedStoreIsRefusedOrReadsTheSame(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, name := range []string{"broker.jks", "legacy.p12", "open-lengths.p12", "sha384.p12", "pbe-sha1-rc2-128.pem"} {
		whole, err := os.ReadFile("../../../../tools/checks/harness/tlscases/stores/" + name)
		if err != nil {
			t.Fatal(err)
		}
		want, err := Store{Data: string(whole), Password: "hunter2"}.Trusted()
		if err != nil {
			t.Fatal(err)
		}
		for range 100 {
			at := random.IntN(len(whole))
			for _, data := range []string{string(whole[:at]), string(whole[:at]) + string([]byte{whole[at] ^ 0x80}) + string(whole[at+1:])} {
				for _, password := range []string{"", "hunter2"} { // without one, no MAC stands before the parser
					store := Store{Data: data, Password: password, KeyPassword: "hunter2"}
					_, _ = store.Keys()
					if got, err := store.Trusted(); err == nil && password != "" && len(got) > 0 && !reflect.DeepEqual(got, want) {
						t.Errorf("%s, damaged at %d, trusts something else", name, at)
					}
				}
			}
		}
	}
}

func TestScryptIsBounded(t *testing.T) {
	for _, row := range []struct{ n, size int }{{1 << 20, 32}, {2, 0}} {
		params, _ := asn1.Marshal(struct {
			Salt    []byte
			N, R, P int
		}{[]byte("salt"), row.n, 8, 1})
		s := scheme{Derivation: pkix.AlgorithmIdentifier{Algorithm: asn1.ObjectIdentifier{1, 3, 6, 1, 4, 1, 11591, 4, 11}, Parameters: asn1.RawValue{FullBytes: params}}}
		if _, err := s.key("hunter2", row.size); !errors.Is(err, errCost) && !errors.Is(err, errAlgorithm) {
			t.Errorf("%v: %v", row, err)
		}
	}
}
