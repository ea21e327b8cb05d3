package firewall

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"leadline/lib/base/family"
)

// savedTable is one table in the output of iptables-save.
type savedTable struct {
	name   string
	chains []*savedChain
}

type savedChain struct {
	name string
	// policy is "-" for a chain that is not built in.
	policy string
	rules  []savedRule
}

// savedRule is one "-A" line.
type savedRule struct {
	text    string
	matches []option
	target  string
	isGoto  bool
}

// option is one condition of a rule, such as "! --dport 22" after "-m tcp".
type option struct {
	module, name string
	values       []string
	negated      bool
}

func parseSave(text string) ([]savedTable, error) {
	var tables []savedTable
	chains := map[string]*savedChain{}
	for line := range strings.Lines(text) {
		line = strings.TrimSpace(line)
		switch {
		case strings.HasPrefix(line, "*"):
			tables = append(tables, savedTable{name: line[1:]})
			clear(chains)
		case strings.HasPrefix(line, ":"):
			words := strings.Fields(line[1:])
			if len(words) < 2 || len(tables) == 0 {
				return nil, fmt.Errorf("cannot read the chain %q", line)
			}
			current := &tables[len(tables)-1]
			chains[words[0]] = &savedChain{name: words[0], policy: words[1]}
			current.chains = append(current.chains, chains[words[0]])
		case strings.HasPrefix(line, "-A "):
			name, r := parseRule(line)
			if chains[name] == nil {
				return nil, fmt.Errorf("cannot find the chain of %q", line)
			}
			chains[name].rules = append(chains[name].rules, r)
		}
	}
	return tables, nil
}

// parseRule reads a line that starts with "-A ".
func parseRule(line string) (chain string, r savedRule) {
	r.text = line
	words := splitRule(line)
	if len(words) < 2 {
		return "", r
	}
	var module string
	var negated bool
	for rest := words[2:]; len(rest) > 0; {
		name := rest[0]
		if name == "!" {
			negated, rest = true, rest[1:]
			continue
		}
		end := 1
		if name == "--comment" && len(rest) > 1 {
			end++ // A comment may look like an option.
		}
		for end < len(rest) && rest[end] != "!" && !strings.HasPrefix(rest[end], "-") {
			end++
		}
		values := rest[1:end]
		switch name {
		case "-j", "-g":
			// What follows belongs to the target.
			r.target, r.isGoto = strings.Join(values, " "), name == "-g"
			return words[1], r
		case "-m":
			module = strings.Join(values, " ")
		}
		r.matches = append(r.matches, option{module: module, name: name, values: values, negated: negated})
		negated, rest = false, rest[end:]
	}
	return words[1], r
}

// splitRule splits at spaces outside double quotes. Words keep their quotes, so
// that quoted text is never taken for an option.
func splitRule(line string) []string {
	var quoted, escaped bool
	var words []string
	start := 0
	for i := 0; i <= len(line); i++ {
		switch {
		case i == len(line) || line[i] == ' ' && !quoted:
			if i > start {
				words = append(words, line[start:i])
			}
			start = i + 1
		case escaped:
			escaped = false
		case line[i] == '\\':
			escaped = quoted
		case line[i] == '"':
			quoted = !quoted
		}
	}
	return words
}

func builtinHook(chain string) (hook, bool) {
	at := slices.Index([]string{"PREROUTING", "INPUT", "FORWARD", "OUTPUT", "POSTROUTING"}, chain)
	return hook(at), at >= 0
}

// tablePriority returns where in a hook one of iptables' tables runs.
func tablePriority(name string) (int32, bool) {
	priority, ok := map[string]int32{"raw": -300, "mangle": -150, "nat": -100, "filter": 0, "security": 50}[name]
	return priority, ok
}

// bases compiles the table. Its rules are named after the program that lists them.
func (s savedTable) bases(program string, f family.Family) []base {
	if s.name != "filter" {
		program += " " + s.name
	}
	compiled := table{}
	for _, chain := range s.chains {
		compiled[chain.name] = nil
	}
	priority, _ := tablePriority(s.name)
	tableManager := s.manager()
	var bases []base
	for _, chain := range s.chains {
		place := program + " " + chain.name
		// ufw keeps to its own chains and the policies; firewalld takes the whole table.
		manager := tableManager
		if manager == "ufw" && !strings.HasPrefix(chain.name, "ufw-") {
			manager = ""
		}
		for i, r := range chain.rules {
			compiled[chain.name] = append(compiled[chain.name], rule{
				origin: origin{name: ruleName(place, "rule "+strconv.Itoa(i+1)), text: r.text, manager: manager},
				apply:  func(f *flow) (truth, action) { return r.apply(f, compiled) },
			})
		}
		if h, ok := builtinHook(chain.name); ok && chain.policy != "-" {
			b := base{table: compiled, chain: chain.name, hook: h, priority: priority, sees: func(of family.Family) bool { return of == f }}
			if chain.policy == "DROP" {
				b.dropPolicy = &origin{name: ruleName(place, "policy DROP"), text: "-P " + chain.name + " DROP", manager: tableManager}
			}
			bases = append(bases, b)
		}
	}
	return bases
}

// manager looks for rules, since a ufw that is turned off leaves empty chains.
func (s savedTable) manager() string {
	for _, chain := range s.chains {
		switch {
		case len(chain.rules) == 0:
		case strings.HasPrefix(chain.name, "ufw-"):
			return "ufw"
		case chain.name == "INPUT_ZONES":
			return "firewalld"
		}
	}
	return ""
}
