package opennebula

import (
	"encoding/xml"
	"fmt"
	"html"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"leadline/tests/standin"
)

// OpenNebula's codes.
const (
	unauthenticated = 0x100
	unauthorized    = 0x200
	missing         = 0x400
	wrongState      = 0x800
	badRequest      = 0x1000
	notAllocated    = 0x4000
)

type param struct {
	Text string `xml:"string"`
	// Number is in an element that clients call "int" or "i4". A boolean is one too.
	Number int `xml:",any"`
}

// outcome is a reply: a text, or else a number, with a code that is 0 for success.
type outcome struct {
	text         string
	number, code int
}

func (c *Cloud) handle(w http.ResponseWriter, r *http.Request) {
	var call struct {
		Method string  `xml:"methodName"`
		Params []param `xml:"params>param>value"`
	}
	if err := xml.NewDecoder(r.Body).Decode(&call); err != nil || r.URL.Path != "/RPC2" || len(call.Params) == 0 {
		http.NotFound(w, r)
		return
	}
	var o outcome
	switch c.Admit(call.Method, call.Params[0].Text == "integrator:"+Password) {
	case standin.Rejected:
		o = outcome{text: "[" + call.Method + "] User couldn't be authenticated, aborting call.", code: unauthenticated}
	case standin.Limited:
		// OpenNebula has no rate limit, but the proxy before it may.
		http.Error(w, "Service Unavailable", http.StatusServiceUnavailable)
		return
	case standin.Forbidden:
		o = outcome{text: "[" + call.Method + "] User [5] : Not authorized to perform this action.", code: unauthorized}
	default:
		o = c.serve(call.Method, append(call.Params[1:], make([]param, 3)...))
	}
	body, success := fmt.Sprintf("<i4>%d</i4>", o.number), 0
	if o.text != "" {
		body = "<string>" + html.EscapeString(o.text) + "</string>"
	}
	if o.code == 0 {
		success = 1
	}
	w.Header().Set("Content-Type", "text/xml")
	fmt.Fprintf(w, `<?xml version="1.0" encoding="UTF-8"?><methodResponse><params><param><value><array><data>`+
		`<value><boolean>%d</boolean></value><value>%s</value><value><i4>%d</i4></value></data></array></value></param></params></methodResponse>`, success, body, o.code)
}

func document[T any](element string, values ...T) outcome {
	var text strings.Builder
	if err := xml.NewEncoder(&text).EncodeElement(values, xml.StartElement{Name: xml.Name{Local: element}}); err != nil {
		return outcome{text: err.Error(), code: badRequest}
	}
	return outcome{text: text.String()}
}

func pool[T any](element string, all []T, params []param) outcome {
	if size := -params[2].Number; size > 1 {
		all, _ = standin.Page(all, strconv.Itoa(params[1].Number), size)
	}
	return outcome{text: fmt.Sprintf("<%s_POOL>%s</%[1]s_POOL>", element, document(element, all...).text)}
}

func (c *Cloud) serve(method string, params []param) outcome {
	switch method {
	case "one.vmpool.infoextended":
		return pool("VM", c.VMs, params)
	case "one.secgrouppool.info":
		return pool("SECURITY_GROUP", c.Groups, params)
	case "one.templatepool.info":
		return pool("VMTEMPLATE", c.Templates, params)
	case "one.vnpool.info":
		// The pool does not count leases.
		networks := slices.Clone(c.Networks)
		for i := range networks {
			networks[i].Ranges = slices.Clone(networks[i].Ranges)
			for j := range networks[i].Ranges {
				networks[i].Ranges[j].Used = 0
			}
		}
		return pool("VNET", networks, params)
	case "one.secgroup.allocate":
		group := parseGroup(params[0].Text)
		if slices.ContainsFunc(c.Groups, func(g *Group) bool { return g.Name == group.Name }) {
			return outcome{text: "NAME is already taken.", code: notAllocated}
		}
		group.ID = c.NewID()
		c.Groups = append(c.Groups, &group)
		return outcome{number: group.ID}
	case "one.vm.attachsg", "one.vm.detachsg":
		return c.attach(params[0].Number, strconv.Itoa(params[2].Number), method == "one.vm.attachsg")
	}
	switch kind, _, _ := strings.Cut(strings.TrimPrefix(method, "one."), "."); kind {
	case "vn":
		return c.serveNetwork(method, params)
	case "secgroup":
		return c.serveGroup(method, params)
	}
	return c.serveRouter(method, params)
}

func (c *Cloud) serveGroup(method string, params []param) outcome {
	i := slices.IndexFunc(c.Groups, func(g *Group) bool { return g.ID == params[0].Number })
	if i < 0 {
		return outcome{text: "Error getting security group.", code: missing}
	}
	group := c.Groups[i]
	switch method {
	case "one.secgroup.info":
		shown := *group
		if c.Unfinished() {
			shown.Updating = []int{c.VMs[0].ID}
		}
		return document("SECURITY_GROUP", shown)
	case "one.secgroup.update":
		given := parseGroup(params[1].Text)
		group.Description, group.VMs, group.Rules = given.Description, given.VMs, given.Rules
	case "one.secgroup.delete":
		if slices.ContainsFunc(c.VMs, func(vm *VM) bool { return slices.Contains(strings.Split(vm.NIC.Groups, ","), strconv.Itoa(group.ID)) }) {
			return outcome{text: "The security group has VMs using it", code: wrongState}
		}
		c.Groups = slices.Delete(c.Groups, i, i+1)
	default:
		return outcome{text: "No such method.", code: badRequest}
	}
	return outcome{number: group.ID}
}

func (c *Cloud) attach(id int, group string, wanted bool) outcome {
	i := slices.IndexFunc(c.VMs, func(vm *VM) bool { return vm.ID == id })
	if i < 0 {
		return outcome{text: "Error getting virtual machine.", code: missing}
	}
	nic := &c.VMs[i].NIC
	groups := strings.FieldsFunc(nic.Groups, func(r rune) bool { return r == ',' })
	if slices.Contains(groups, group) == wanted || c.Unfinished() {
		return outcome{text: "This action is not available in the VM's state.", code: wrongState}
	}
	if groups = slices.DeleteFunc(groups, func(other string) bool { return other == group }); wanted {
		groups = append(groups, group)
	}
	nic.Groups = strings.Join(groups, ",")
	return outcome{number: id}
}

var (
	ruleSyntax      = regexp.MustCompile(`RULE=\[[^\]]*\]`)
	attributeSyntax = regexp.MustCompile(`(\w+)="([^"]*)"`)
)

func attributes(text string) map[string]string {
	values := map[string]string{}
	for _, match := range attributeSyntax.FindAllStringSubmatch(text, -1) {
		values[match[1]] = match[2]
	}
	return values
}

// parseGroup reads a template. Like OpenNebula, it does not keep the order of the rules.
func parseGroup(template string) Group {
	top := attributes(ruleSyntax.ReplaceAllString(template, ""))
	group := Group{Name: top["NAME"], Description: top["DESCRIPTION"], VMs: top["LEADLINE_VMS"]}
	for _, text := range slices.Backward(ruleSyntax.FindAllString(template, -1)) {
		a := attributes(text)
		group.Rules = append(group.Rules, Rule{Protocol: a["PROTOCOL"], Type: a["RULE_TYPE"], Ports: a["RANGE"], Address: a["IP"], Size: a["SIZE"], Network: a["NETWORK_ID"]})
	}
	return group
}
