package saboteur

import (
	"context"
	"slices"
	"strings"

	"leadline/tests/lab"
	"leadline/tests/oracle"
)

// onRules is undone by putting back the chains that are empty or gone.
func onRules(verb, harm string) action {
	return action{verb, "iptables-save; " + harm, lab.RestoreRules}
}

// ruleChange applies one line in the syntax of iptables-save, whose quotes no shell should read.
const ruleChange = `change() { printf '*%s\n%s\nCOMMIT\n' "${IT%% *}" "$1" | iptables-restore -w --noflush; }
	rule=${IT#* -A }
	`

func (m Machine) rules(ctx context.Context) (damages []Damage, err error) {
	lines, err := m.lines(ctx, `iptables-save`)
	if err != nil {
		return nil, err
	}
	// Juju's packets pass.
	drop := `! -s ` + m.Controller + ` ! -d ` + m.Controller + ` -j DROP`
	var table string
	var chains []string
	for _, line := range lines {
		if name, ok := strings.CutPrefix(line, "*"); ok {
			table, chains = name, nil
			damages = append(damages, m.damages("tables", table, []string{"iptables"}, onRules("flush table", `iptables -w -t $IT -F`))...)
		}
		// The oracle's new Services last only seconds.
		if !strings.HasPrefix(line, "-A ") || strings.Contains(line, oracle.Namespace+"/new-") {
			continue
		}
		chain := strings.Fields(line)[1]
		damages = append(damages, m.damages(table+" rules", table+" "+line, []string{chain}, action{"delete rule",
			ruleChange + `iptables-save -t "${IT%% *}" | grep "^-A ${rule%% *} " | grep -nxF -- "-A $rule" | cut -d: -f1; change "-D $rule"`,
			// Its chain may have gone with a Service.
			ruleChange + `change "-C $rule" || change "-I ${rule%% *} $MEMO ${rule#* }" || change "-A $rule" || true`})...)
		if slices.Contains(chains, chain) {
			continue
		}
		chains = append(chains, chain)
		verb, first := "drop all in chain", drop
		if table == "nat" {
			verb, first = "return early from chain", "-j RETURN"
		}
		damages = append(damages, m.damages(table+" chains", table+" "+chain, []string{chain},
			onRules("flush chain", `set -- $IT; iptables -w -t $1 -F $2`),
			action{verb, `set -- $IT; iptables -w -t $1 -I $2 ` + first, `set -- $IT; iptables -w -t $1 -D $2 ` + first + ` || true`})...)
	}

	tables, err := m.lines(ctx, `nft list tables | cut -d ' ' -f 2- | grep -v '^ip6 ' | sort`)
	for _, table := range tables {
		remove := onRules("delete nft table", `nft delete table $IT`)
		if !slices.Contains([]string{"ip filter", "ip nat", "ip mangle", "ip raw"}, table) {
			remove = action{remove.verb, `nft list table $IT; nft delete table $IT`, `nft list table $IT >/dev/null || nft --file - <<<"$MEMO"`}
		}
		damages = append(damages, m.damages("tables", table, []string{"iptables", "nft"}, remove,
			action{"put to sleep nft table", `nft "add table $IT { flags dormant; }"`, `nft "add table $IT"`})...)
	}
	return damages, err
}
