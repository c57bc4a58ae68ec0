package command

import "fmt"

// Amount has a decimal only where it matters.
func Amount(n float64) string {
	if n > 0 && n < 10 {
		return fmt.Sprintf("%.1f", n)
	}
	return fmt.Sprintf("%.0f", n)
}

// Bytes formats a size in the unit that suits it.
func Bytes(n float64) string {
	units := []string{"B", "KiB", "MiB", "GiB", "TiB"}
	for ; n >= 1024 && len(units) > 1; units = units[1:] {
		n /= 1024
	}
	return Amount(n) + " " + units[0]
}
