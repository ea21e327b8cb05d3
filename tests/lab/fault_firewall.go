package lab

// firewallFaults are a machine's own rules, shaped as the usual tools leave
// them. Like those tools, they admit ssh, ping and open connections; they also
// admit the controller.
func firewallFaults() []Fault {
	return []Fault{
		scripted(Fault{Name: "host-firewall", Summary: "ufw-like iptables chains, and the INPUT policy is DROP"}, `
			iptables -w -S INPUT | sed -n 's/^-P INPUT //p'
			iptables-restore -w --noflush <<-END
			*filter
			:INPUT DROP
			:ufw-before-input -
			:ufw-user-input -
			-A INPUT -j ufw-before-input
			-A ufw-before-input -i lo -j ACCEPT
			-A ufw-before-input -m conntrack --ctstate RELATED,ESTABLISHED -j ACCEPT
			-A ufw-before-input -m conntrack --ctstate INVALID -j DROP
			-A ufw-before-input -p icmp --icmp-type echo-request -j ACCEPT
			-A ufw-before-input -j ufw-user-input
			-A ufw-user-input -p tcp --dport 22 -j ACCEPT
			-A ufw-user-input -s $CONTROLLER -j ACCEPT
			COMMIT
			END`, `
			iptables -w -P INPUT "$MEMO"
			# An operator may have flushed the rules by hand.
			iptables -w -D INPUT -j ufw-before-input || true
			for chain in ufw-before-input ufw-user-input; do
				if iptables -w -F $chain; then iptables -w -X $chain; fi
			done`),
		scripted(Fault{Name: "host-firewall-reject", Summary: "firewalld-like iptables chains that end in a REJECT"}, `
			iptables-restore -w --noflush <<-END
			*filter
			:IN_public -
			-A INPUT -j IN_public
			-A INPUT -j REJECT --reject-with icmp-host-prohibited
			-A IN_public -m conntrack --ctstate RELATED,ESTABLISHED -j ACCEPT
			-A IN_public -i lo -j ACCEPT
			-A IN_public -p icmp -j ACCEPT
			-A IN_public -p tcp --dport 22 -j ACCEPT
			-A IN_public -s $CONTROLLER -j ACCEPT
			COMMIT
			END`, `
			iptables -w -D INPUT -j REJECT --reject-with icmp-host-prohibited || true
			iptables -w -D INPUT -j IN_public || true
			if iptables -w -F IN_public; then iptables -w -X IN_public; fi`),
		scripted(Fault{Name: "host-firewall-nft", Summary: "a native nftables table whose input chain drops"}, `
			nft --file - <<-END
			table inet firewall {
				chain input {
					type filter hook input priority filter; policy drop;
					ct state established,related accept
					iif lo accept
					meta l4proto icmp accept
					tcp dport 22 accept
					ip saddr $CONTROLLER accept
				}
			}
			END`,
			`nft 'table inet firewall; delete table inet firewall'`),
		scripted(Fault{Name: "forward-drop", Summary: "the FORWARD policy is DROP, as Docker leaves it"}, `
			iptables -w -S FORWARD | sed -n 's/^-P FORWARD //p'
			iptables -w -P FORWARD DROP`,
			`iptables -w -P FORWARD "$MEMO"`),
	}
}
