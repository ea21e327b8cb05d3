package options

import "testing"

func TestText(t *testing.T) {
	for name, data := range map[string]string{
		"Unix":         "é\nb\n",
		"Notepad":      "\ufeffé\r\nb\r\n",
		"old Mac":      "é\rb\r",
		"joined files": "\ufeffé\r\n\ufeffb\r\n",
		"PowerShell":   "\xff\xfe\xe9\x00\r\x00\n\x00b\x00\r\x00\n\x00",
		"big-endian":   "\xfe\xff\x00\xe9\x00\n\x00b\x00\n",
	} {
		if got := Text([]byte(data)); got != "é\nb\n" {
			t.Errorf("%s: got %q", name, got)
		}
	}
	// Bytes that are not text are left for the parser to refuse.
	for _, data := range []string{"", "a", "\xff", "caf\xe9"} {
		if got := Text([]byte(data)); got != data {
			t.Errorf("got %q of %q", got, data)
		}
	}
}
