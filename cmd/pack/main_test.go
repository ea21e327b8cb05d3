package main

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"leadline/lib/base/disk"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, says string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), says) {
		t.Errorf("got error %v, want one that says %q", err, says)
	}
}

func writeFiles(t *testing.T, dir string, files map[string]string) string {
	t.Helper()
	for name, content := range files {
		path := filepath.Join(dir, name)
		must(t, os.MkdirAll(filepath.Dir(path), disk.Executable))
		must(t, os.WriteFile(path, []byte(content), disk.Public))
	}
	return dir
}

func archNamed(t *testing.T, name string) architecture {
	t.Helper()
	arch, err := parseArch(name)
	must(t, err)
	return arch
}

// elfProgram returns the least that passes for a program: a header, and one segment of text.
func elfProgram(t *testing.T, machine elf.Machine, text string) string {
	t.Helper()
	const headerSize, segmentSize = 64, 56
	header := elf.Header64{Machine: uint16(machine), Phoff: headerSize, Phentsize: segmentSize, Phnum: 1}
	copy(header.Ident[:], elf.ELFMAG)
	var program bytes.Buffer
	must(t, binary.Write(&program, binary.LittleEndian, header))
	must(t, binary.Write(&program, binary.LittleEndian, elf.Prog64{Off: headerSize + segmentSize, Filesz: uint64(len(text))}))
	return program.String() + text
}

// goProgram compiles a real Go program for the host, with the build information that licences need.
func goProgram(t *testing.T) string {
	t.Helper()
	dir := writeFiles(t, t.TempDir(), map[string]string{"go.mod": "module tiny\ngo 1.26\n", "main.go": "package main\nfunc main() {}\n"})
	must(t, execute(t.Context(), nil, nil, "go", "-C", dir, "build", "-ldflags", "-s -w", "-o", "tiny"))
	program, err := os.ReadFile(filepath.Join(dir, "tiny"))
	must(t, err)
	return string(program)
}

func TestParseArch(t *testing.T) {
	for spelling, want := range map[string]string{"amd64": "amd64", "x86_64": "amd64", "ARM64": "arm64", "aarch64": "arm64"} {
		if got := archNamed(t, spelling); got.name != want || got.isHost() != (want == runtime.GOARCH) {
			t.Errorf("%s is %+v, want %s", spelling, got, want)
		}
	}
	_, err := parseArch("s390x")
	wantError(t, err, "choose amd64 or arm64")
}

func TestCheckProgram(t *testing.T) {
	whole := elfProgram(t, elf.EM_AARCH64, "text")
	check := func(content string) error {
		return archNamed(t, "arm64").check(filepath.Join(writeFiles(t, t.TempDir(), map[string]string{"kubelet": content}), "kubelet"))
	}
	must(t, check(whole))
	wantError(t, check(elfProgram(t, elf.EM_X86_64, "")), "kubelet is for amd64, not arm64")
	wantError(t, check(elfProgram(t, elf.EM_S390, "")), "another architecture")
	wantError(t, check(whole[:len(whole)-1]), "cut short")
	wantError(t, check(whole[:70]), "cut short")
	wantError(t, check(strings.Repeat("<html>", 20)), "not a Linux program")
	wantError(t, check(""), "not a Linux program")
}
