package certs

import "testing"

// KeyStoreOf returns the path of a new PEM store, for tests outside the package.
func KeyStoreOf(t *testing.T, name string) string {
	p := issue(name, nil)
	return tempFile(t, p.keyPEM()+p.certPEM())
}
