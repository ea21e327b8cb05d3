package unit

import (
	"fmt"
	"slices"
	"testing"
)

func FuzzIgnoredChecks(f *testing.F) {
	f.Add("No-Traffic,\r\npath-mtu")
	f.Fuzz(func(t *testing.T, text string) {
		codes, _ := parseIgnored(text)
		if again, err := parseIgnored(fmt.Sprint(codes)); err != nil || !slices.Equal(again, codes) {
			t.Errorf("%q gives %q, which reads back as %q (%v)", text, codes, again, err)
		}
	})
}
