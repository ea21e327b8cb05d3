package main

import (
	"debug/elf"
	"encoding/binary"
	"fmt"
	"io"
	"os"
	"runtime"
	"slices"
	"strings"
)

// architecture is one kind of machine, as each tool spells it.
type architecture struct {
	// name is how Go, Debian and Juju spell it.
	name    string
	gnu     string
	conda   string
	machine elf.Machine
}

func architectures() []architecture {
	return []architecture{
		{name: "amd64", gnu: "x86_64", conda: "linux-64", machine: elf.EM_X86_64},
		{name: "arm64", gnu: "aarch64", conda: "linux-aarch64", machine: elf.EM_AARCH64},
	}
}

func parseArch(name string) (architecture, error) {
	for _, a := range architectures() {
		if strings.EqualFold(name, a.name) || strings.EqualFold(name, a.gnu) {
			return a, nil
		}
	}
	return architecture{}, fmt.Errorf("cannot pack for %q: choose amd64 or arm64", name)
}

func (a architecture) isHost() bool {
	return a.name == runtime.GOARCH
}

// check makes sure that path is a whole Linux program for this architecture.
// It reads the header itself: debug/elf also wants sound section headers,
// which conda-forge's programs lack and the kernel never reads.
func (a architecture) check(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	var header elf.Header64
	err = binary.Read(file, binary.LittleEndian, &header)
	if err != nil || string(header.Ident[:len(elf.ELFMAG)]) != elf.ELFMAG {
		return fmt.Errorf("%s is not a Linux program", path)
	}
	if machine := elf.Machine(header.Machine); machine != a.machine {
		return fmt.Errorf("%s is for %s, not %s", path, machineName(machine), a.name)
	}
	info, err := file.Stat()
	if err != nil {
		return err
	}
	for i := range uint64(header.Phnum) {
		var segment elf.Prog64
		at := int64(header.Phoff + i*uint64(header.Phentsize))
		err := binary.Read(io.NewSectionReader(file, at, int64(header.Phentsize)), binary.LittleEndian, &segment)
		if err != nil || segment.Off+segment.Filesz > uint64(info.Size()) {
			return fmt.Errorf("%s is cut short", path)
		}
	}
	return nil
}

// read returns a program that passes check.
func (a architecture) read(path string) ([]byte, error) {
	if err := a.check(path); err != nil {
		return nil, err
	}
	return os.ReadFile(path)
}

func machineName(machine elf.Machine) string {
	known := architectures()
	if i := slices.IndexFunc(known, func(a architecture) bool { return a.machine == machine }); i >= 0 {
		return known[i].name
	}
	return "another architecture"
}
